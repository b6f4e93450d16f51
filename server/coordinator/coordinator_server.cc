#include "coordinator/coordinator_server.h"

#include <grpcpp/server.h>
#include <grpcpp/server_context.h>

#include <chrono>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <random>
#include <thread>
#include <utility>

#include "base/status.h"
#include "coordinator/listen_address.h"
#include "peertrain/placement.h"
#include "peertrain/v1/coordinator.grpc.pb.h"
#include "transport/coordinator_wire.h"
#include "transport/grpc_settings.h"

namespace peertrain::server {
namespace {

// How long a frozen worker may keep Wait from returning, once the job is over.
constexpr auto kFarewellTimeout = std::chrono::seconds(2);

uint64_t NewJobId() {
  std::random_device entropy;
  return std::uniform_int_distribution<uint64_t>(1)(entropy);
}

// One worker's call. It lives until none of its operations is pending.
struct Call {
  enum class Step { kAccept, kRead, kWrite, kFinish };
  struct Tag {
    Call* call;
    Step step;
  };

  CallId id = 0;
  grpc::ServerContext context;
  grpc::ServerAsyncReaderWriter<v1::CoordinatorMessage, v1::WorkerMessage> stream{&context};
  Tag accept{this, Step::kAccept}, read{this, Step::kRead}, write{this, Step::kWrite},
      finish{this, Step::kFinish};
  v1::WorkerMessage incoming;
  // The first is being written.
  std::deque<std::shared_ptr<const v1::CoordinatorMessage>> outbox;
  int pending = 0;
  // Dismissed or cut off: nothing more is heard or queued, and it finishes once outbox is empty.
  bool closing = false;
};

v1::CoordinatorMessage Encode(const Job& job, const Reply& reply) {
  v1::CoordinatorMessage message;
  message.set_job(job.id());
  message.set_epoch(job.epoch());
  if (const auto* membership = std::get_if<Membership>(&reply.body)) {
    for (const Member& member : membership->members) {
      ToWire(member, message.mutable_welcome()->add_members());
    }
  } else if (const auto* gathered = std::get_if<Gathered>(&reply.body)) {
    message.mutable_gathered()->set_round(gathered->round);
    for (const std::string& value : gathered->values) message.mutable_gathered()->add_values(value);
  } else {
    ToWire(std::get<absl::Status>(reply.body), message.mutable_dismissal());
  }
  return message;
}

void Deliver(const v1::WorkerMessage& message, CallId call, Job& job) {
  switch (message.body_case()) {
    case v1::WorkerMessage::kJoin:
      if (message.join().protocol_version() != v1::PROTOCOL_VERSION) {
        return job.Reject(call, absl::StrCat("speaks version ", message.join().protocol_version(),
                                             " of the protocol, but the coordinator speaks ",
                                             static_cast<int>(v1::PROTOCOL_VERSION),
                                             ": build both from the same release of peertrain"));
      }
      return job.Join(call, FromWire(message.join()));
    case v1::WorkerMessage::kContribution:
      return job.Contribute(call, message.job(), message.epoch(), message.contribution().round(),
                            message.contribution().value());
    case v1::WorkerMessage::kGiveUp:
      return job.GiveUp(call, message.give_up().round());
    case v1::WorkerMessage::kLeave:
      return job.Leave(call, FromWire(message.leave()));
    case v1::WorkerMessage::BODY_NOT_SET:
      return job.Reject(call, "sent a message that the coordinator does not know");
  }
}

class GrpcCoordinator final : public CoordinatorServer {
 public:
  explicit GrpcCoordinator(int workers) : job_(NewJobId(), workers) {}

  ~GrpcCoordinator() override {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    if (server_ != nullptr) server_->Shutdown(std::chrono::system_clock::now());
    queue_->Shutdown();
    if (thread_.joinable()) {
      thread_.join();
    } else {
      Serve();  // A queue must be drained even when the server never started.
    }
  }

  absl::Status Open(const ListenAddress& address) {
    grpc::ServerBuilder builder;
    int port = 0;
    Listen(builder, absl::StrCat(address.host, ":", address.port), &port);
    builder.RegisterService(&service_);
    queue_ = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    if (server_ == nullptr || port == 0) {
      return absl::UnavailableError(
          absl::StrCat("cannot listen on ", address.host, ":", address.port));
    }
    address_ = absl::StrCat(address.host, ":", port);
    AcceptNext();
    thread_ = std::thread([this] { Serve(); });
    return absl::OkStatus();
  }

  const std::string& address() const override { return address_; }

  absl::Status Wait() override {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return job_.over(); });
    // One call is always waiting to be accepted.
    changed_.wait_for(lock, kFarewellTimeout, [&] { return calls_.size() <= 1; });
    return job_.failure() ? job_.failure()->status : absl::OkStatus();
  }

  void ProcessEnded(int rank) override {
    const std::lock_guard lock(mutex_);
    job_.ProcessEnded(rank);
    SendReplies();
  }

  std::optional<Failure> failure() const override {
    const std::lock_guard lock(mutex_);
    return job_.failure();
  }

 private:
  void Serve() {
    void* tag = nullptr;
    bool ok = false;
    while (queue_->Next(&tag, &ok)) {
      const auto [call, step] = *static_cast<Call::Tag*>(tag);
      const std::lock_guard lock(mutex_);
      if (!stopping_) {
        Advance(*call, step, ok);
        SendReplies();
      }
      if (--call->pending == 0) calls_.erase(CallId{call->id});
      changed_.notify_all();
    }
  }

  // The methods from here on require mutex_.

  void Advance(Call& call, Call::Step step, bool ok) {
    switch (step) {
      case Call::Step::kAccept:
        AcceptNext();
        if (ok) ReadNext(call);
        break;
      case Call::Step::kRead:
        if (call.closing) break;
        if (ok) {
          Deliver(call.incoming, call.id, job_);
          ReadNext(call);
        } else {
          job_.Disconnect(call.id);
          call.closing = true;
          if (call.outbox.empty()) WriteNext(call);
        }
        break;
      case Call::Step::kWrite:
        // After a failed write the read fails too, which is what reports the loss.
        call.outbox.pop_front();
        WriteNext(call);
        break;
      case Call::Step::kFinish:
        break;
    }
  }

  void SendReplies() {
    for (const Reply& reply : job_.TakeReplies()) {
      const auto message = std::make_shared<const v1::CoordinatorMessage>(Encode(job_, reply));
      for (const CallId id : reply.to) {
        Call& call = *calls_.at(id);
        call.outbox.push_back(message);
        call.closing = message->has_dismissal();
        if (call.outbox.size() == 1) WriteNext(call);
      }
    }
    changed_.notify_all();
  }

  void AcceptNext() {
    Call& call = *(calls_[next_id_] = std::make_unique<Call>());
    call.id = next_id_++;
    ++call.pending;
    service_.RequestAttend(&call.context, &call.stream, queue_.get(), queue_.get(), &call.accept);
  }

  void ReadNext(Call& call) {
    ++call.pending;
    call.stream.Read(&call.incoming, &call.read);
  }

  void WriteNext(Call& call) {
    if (!call.outbox.empty()) {
      ++call.pending;
      call.stream.Write(*call.outbox.front(), &call.write);
    } else if (call.closing) {
      ++call.pending;
      call.stream.Finish(grpc::Status::OK, &call.finish);
    }
  }

  std::string address_;
  v1::Coordinator::AsyncService service_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::unique_ptr<grpc::Server> server_;
  std::thread thread_;

  mutable std::mutex mutex_;  // Guards what follows.
  std::condition_variable changed_;
  Job job_;
  std::map<CallId, std::unique_ptr<Call>> calls_;
  CallId next_id_ = 0;
  bool stopping_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<CoordinatorServer>> CoordinatorServer::Start(
    const Options& options) {
  if (options.workers < 1 || options.workers > kMaxWorkers) {
    return BadInput("a job has from 1 to ", kMaxWorkers, " workers, not ", options.workers);
  }
  ASSIGN_OR_RETURN(const ListenAddress address, CheckListenAddress(options.address));
  auto server = std::make_unique<GrpcCoordinator>(options.workers);
  RETURN_IF_ERROR(server->Open(address));
  return std::unique_ptr<CoordinatorServer>(std::move(server));
}

}  // namespace peertrain::server
