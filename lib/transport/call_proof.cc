#include "transport/call_proof.h"

#include <openssl/crypto.h>

#include "absl/strings/str_cat.h"
#include "base/check.h"
#include "transport/credentials.h"
#include "transport/endpoint.h"

namespace peertrain {
namespace {

constexpr char kNonceKey[] = "peertrain-nonce";
constexpr char kProofKey[] = "peertrain-proof";
constexpr int kNonceBytes = 16;

// The role keeps a proof from being sent back as its own answer, and the port keeps it from being
// passed on to another server. TLS prevents that by itself, and may cross a forwarded port.
std::string Proof(const Access& access, const char* role, int port, const std::string& nonce) {
  PEERTRAIN_CHECK(access.credentials != nullptr);
  return Sign(*access.credentials, absl::StrCat(role, " ", access.tls ? -1 : port, " ", nonce));
}

bool EqualInConstantTime(const std::string& a, const std::string& b) {
  return a.size() == b.size() && CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
}

}  // namespace

std::string ValueOf(const std::multimap<grpc::string_ref, grpc::string_ref>& metadata,
                    const char* key) {
  const auto entry = metadata.find(key);
  return entry == metadata.end() ? "" : std::string(entry->second.data(), entry->second.size());
}

CallProof::CallProof(const Access& access, const std::string& address, grpc::ClientContext& context)
    : address_(address) {
  const std::string nonce = RandomHex(kNonceBytes);
  context.AddMetadata(kNonceKey, nonce);
  context.AddMetadata(kProofKey, Proof(access, "caller", PortOf(address), nonce));
  answer_ = Proof(access, "server", PortOf(address), nonce);
}

absl::Status CallProof::CheckAnswer(const grpc::ClientContext& context) const {
  if (EqualInConstantTime(ValueOf(context.GetServerInitialMetadata(), kProofKey), answer_)) {
    return absl::OkStatus();
  }
  return absl::UnauthenticatedError(
      absl::StrCat("the server at ", address_,
                   " does not have this job's secret: check the address, and that both have the "
                   "same credentials file"));
}

void Gate::SetPort(int port) {
  const std::lock_guard lock(mutex_);
  port_ = port;
}

absl::Status Gate::Admit(grpc::ServerContext& context) {
  const std::string nonce = ValueOf(context.client_metadata(), kNonceKey);
  const std::string proof = ValueOf(context.client_metadata(), kProofKey);
  const std::lock_guard lock(mutex_);
  if (!EqualInConstantTime(proof, Proof(access_, "caller", port_, nonce)) ||
      !used_nonces_.insert(nonce).second) {
    return absl::UnauthenticatedError(
        "the call does not prove the job's secret: use the credentials file of the job's "
        "coordinator");
  }
  context.AddInitialMetadata(kProofKey, Proof(access_, "server", port_, nonce));
  return absl::OkStatus();
}

}  // namespace peertrain
