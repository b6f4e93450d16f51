// How the two ends of a call show each other that they have the job's secret, without sending it:
// each signs a nonce of the caller's, and the server's port.
#pragma once

#include <grpcpp/client_context.h>
#include <grpcpp/server_context.h>

#include <map>
#include <mutex>
#include <set>
#include <string>

#include "absl/status/status.h"
#include "transport/access.h"

namespace peertrain {

// Empty if the key is missing.
std::string ValueOf(const std::multimap<grpc::string_ref, grpc::string_ref>& metadata,
                    const char* key);

// The caller's side, for one call.
class CallProof {
 public:
  // Adds the proof to the metadata of a call to `address`.
  CallProof(const Access& access, const std::string& address, grpc::ClientContext& context);

  // Unauthenticated unless the server has proved the secret. Call it once the server's initial
  // metadata or first message has been read.
  absl::Status CheckAnswer(const grpc::ClientContext& context) const;

 private:
  std::string address_;
  std::string answer_;
};

// The server's side, for all of its calls. Thread-safe.
class Gate {
 public:
  explicit Gate(Access access) : access_(std::move(access)) {}

  // The port that the server has bound. Without TLS, no call is admitted before this.
  void SetPort(int port);

  // Call it before any read. Unauthenticated unless the call has a proof that is right and new;
  // then it adds the server's proof to the initial metadata. On loopback, a proof that was made
  // before SetPort gives Unavailable, and loses its connection.
  absl::Status Admit(grpc::ServerContext& context);

 private:
  const Access access_;

  std::mutex mutex_;  // Guards what follows.
  int port_ = 0;
  int64_t bound_at_ = 0;
  // Of admitted calls only, so a stranger cannot make it grow.
  std::set<std::string> used_nonces_;
};

}  // namespace peertrain
