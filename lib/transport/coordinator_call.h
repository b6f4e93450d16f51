#pragma once

#include <grpcpp/client_context.h>
#include <grpcpp/completion_queue.h>

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "peertrain/v1/coordinator.grpc.pb.h"
#include "transport/call_proof.h"

namespace peertrain {

// One Attend call, driven by a thread of its own, which also answers the coordinator's pings while
// the worker computes. It sends nothing before the coordinator has proved the secret. Thread-safe.
class CoordinatorCall {
 public:
  // Waits for a coordinator that is not listening yet. `on_news` is called from the call's thread,
  // when a message has come or the call has ended.
  CoordinatorCall(std::string address, const Access& access, std::function<void()> on_news);
  ~CoordinatorCall();

  void Send(v1::WorkerMessage message);
  // Waits at most that long for a message, the connection or the end.
  std::optional<v1::CoordinatorMessage> Receive(std::chrono::milliseconds wait);

  bool connected() const;
  // OK until the call has ended and all its messages are taken. Then Unauthenticated or
  // Unavailable.
  absl::Status status() const;

 private:
  bool NextEvent(void** tag, bool* ok);
  void Drive();
  // These two require mutex_.
  void Advance(const void* tag, bool ok);
  void WriteNext();

  const std::string address_;
  const std::function<void()> on_news_;

  // Their addresses name the call's operations.
  char started_tag_ = 0, greeted_tag_ = 0, read_tag_ = 0, written_tag_ = 0, finished_tag_ = 0;
  grpc::CompletionQueue queue_;
  std::unique_ptr<v1::Coordinator::Stub> stub_;
  grpc::ClientContext context_;
  CallProof proof_;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<v1::WorkerMessage, v1::CoordinatorMessage>> call_;
  v1::CoordinatorMessage incoming_;
  grpc::Status call_status_;
  std::thread thread_;

  mutable std::mutex mutex_;  // Guards what follows, and the start of operations on call_.
  std::condition_variable changed_;
  std::deque<v1::WorkerMessage> outbox_;
  std::deque<v1::CoordinatorMessage> inbox_;
  absl::Status unproven_;
  absl::Status end_;
  bool connected_ = false;
  bool awaited_ = false;
  bool writing_ = false;
  bool finishing_ = false;
};

}  // namespace peertrain
