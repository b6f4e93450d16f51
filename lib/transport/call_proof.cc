#include "transport/call_proof.h"

#include <openssl/crypto.h>

#include <chrono>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/check.h"
#include "transport/credentials.h"
#include "transport/cut_connections.h"
#include "transport/endpoint.h"

namespace peertrain {
namespace {

constexpr char kNonceKey[] = "peertrain-nonce";
constexpr char kProofKey[] = "peertrain-proof";
constexpr int kNonceBytes = 16;

// It means something on this host only.
int64_t Now() { return std::chrono::steady_clock::now().time_since_epoch().count(); }

std::string NewNonce() { return absl::StrCat(Now(), "-", RandomHex(kNonceBytes)); }

bool MadeBefore(const std::string& nonce, int64_t time) {
  int64_t made = 0;
  return !absl::SimpleAtoi(nonce.substr(0, nonce.find('-')), &made) || made < time;
}

// The role keeps a proof from being sent back as its own answer, and the port keeps it from being
// passed on to another server. TLS prevents that by itself, and may cross a forwarded port.
std::string Proof(const Access& access, const char* role, int port, const std::string& nonce) {
  PEERTRAIN_CHECK(access.credentials != nullptr);
  return Sign(*access.credentials, absl::StrCat(role, " ", access.tls ? -1 : port, " ", nonce));
}

// Newer gRPC escapes the brackets.
bool IsOnLoopback(const std::string& peer) {
  return peer.starts_with("ipv4:127.") || peer.starts_with("ipv6:[::1]") ||
         peer.starts_with("ipv6:%5B::1%5D");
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
  const std::string nonce = NewNonce();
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
  bound_at_ = Now();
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
  // Whoever had the port earlier may have collected proofs. But the caller may also just have been
  // waiting for this server, and a lost connection makes it call anew.
  if (!access_.tls && IsOnLoopback(context.peer()) && MadeBefore(nonce, bound_at_)) {
    CutConnections({{port_, PortOf(context.peer())}});
    return absl::UnavailableError("the call was made before this server listened");
  }
  context.AddInitialMetadata(kProofKey, Proof(access_, "server", port_, nonce));
  return absl::OkStatus();
}

}  // namespace peertrain
