// Calls that need not keep to any protocol, and the ways to lack a job's secret.
#pragma once

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/security/credentials.h>

#include <chrono>
#include <optional>
#include <string>

#include "support/test.h"
#include "transport/call_proof.h"
#include "transport/credentials.h"
#include "transport/grpc_settings.h"

namespace peertrain::test {

// One call, whose steps wait. Set up `context` before Start.
class RawCall {
 public:
  RawCall() { context.set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(60)); }
  RawCall(const RawCall&) = delete;
  RawCall& operator=(const RawCall&) = delete;
  ~RawCall() { context.TryCancel(); }

  bool Start(const std::shared_ptr<grpc::Channel>& channel, const std::string& method) {
    call_ = grpc::GenericStub(channel).PrepareCall(&context, method, &queue_);
    call_->StartCall(this);
    return open_ = Await();
  }
  // As a member of the job would.
  bool Start(const Access& access, const std::string& address, const std::string& method) {
    const CallProof proof(access, address, context);
    return Start(OpenChannel(address, access), method);
  }

  bool Write(const std::string& bytes) {
    if (!open_) return false;
    const grpc::Slice slice(bytes);
    call_->Write(grpc::ByteBuffer(&slice, 1), this);
    return open_ = Await();
  }

  // Nothing once the server has ended the call.
  std::optional<std::string> Read() {
    grpc::ByteBuffer buffer;
    call_->Read(&buffer, this);
    grpc::Slice slice;
    if (!Await() || !buffer.DumpToSingleSlice(&slice).ok()) return std::nullopt;
    return std::string(slice.begin(), slice.end());
  }

  // Checks that the server ends the call, and sends no more messages before that.
  grpc::StatusCode AwaitRefusal() {
    REQUIRE_FALSE(Read());
    grpc::Status status;
    call_->Finish(&status, this);
    Await();
    CHECK(status.error_code() != grpc::DEADLINE_EXCEEDED);
    return status.error_code();
  }

  grpc::ClientContext context;

 private:
  bool Await() {
    void* tag = nullptr;
    bool ok = false;
    return queue_.Next(&tag, &ok) && ok;
  }

  grpc::CompletionQueue queue_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> call_;
  bool open_ = false;
};

// Tries `message` in every way that lacks some of `job`'s credentials, and checks each refusal.
inline void CheckStrangersAreRefused(const Access& job, const std::string& address,
                                     const std::string& method, const std::string& message) {
  const auto refusal = [&](const std::shared_ptr<grpc::Channel>& channel, const Access* prover,
                           const std::string& proven_address) {
    RawCall call;
    if (prover != nullptr) CallProof(*prover, proven_address, call.context);
    call.Start(channel, method);
    call.Write(message);
    const grpc::StatusCode code = call.AwaitRefusal();
    CHECK(call.context.GetServerInitialMetadata().count("peertrain-proof") == 0);
    return code;
  };
  Access other = job;
  other.credentials = Unwrap(MakeCredentials());
  const std::shared_ptr<grpc::Channel> channel = OpenChannel(address, job);
  CHECK(refusal(channel, nullptr, address) == grpc::UNAUTHENTICATED);
  CHECK(refusal(channel, &other, address) == grpc::UNAUTHENTICATED);
  if (!job.tls) {
    // What the owner of another port could pass on.
    CHECK(refusal(channel, &job, "127.0.0.1:1") == grpc::UNAUTHENTICATED);
    return;
  }

  // Even the right secret does not make up for the certificate.
  grpc::ChannelArguments arguments;
  arguments.SetSslTargetNameOverride(kCertifiedName);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  const std::string& root = job.credentials->certificate;
  for (const auto& security : {grpc::InsecureChannelCredentials(), grpc::SslCredentials({root}),
                               grpc::SslCredentials({root, other.credentials->private_key,
                                                     other.credentials->certificate})}) {
    CHECK(refusal(grpc::CreateCustomChannel(address, security, arguments), &job, address) ==
          grpc::UNAVAILABLE);
  }
}

}  // namespace peertrain::test
