#include "transport/coordinator_link.h"

#include <grpcpp/client_context.h>
#include <grpcpp/completion_queue.h>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "base/check.h"
#include "base/status.h"
#include "peertrain/v1/coordinator.grpc.pb.h"
#include "transport/coordinator_wire.h"
#include "transport/grpc_settings.h"
#include "transport/wait_awake.h"

namespace peertrain {
namespace {

using std::chrono::milliseconds;

// How long the coordinator may take over a message that it answers at once.
constexpr milliseconds kAnswerTimeout = std::chrono::seconds(5);
// How late a failure elsewhere may be heard while the caller computes.
constexpr milliseconds kIdlePollInterval(50);

// The caller's thread queues messages and waits for replies; the link's own thread drives the call,
// so that a failure is heard while the caller computes.
class GrpcLink final : public CoordinatorLink {
 public:
  GrpcLink(std::string address, OnFailure on_failure)
      : address_(std::move(address)), on_failure_(std::move(on_failure)) {}

  ~GrpcLink() override {
    {
      const std::lock_guard lock(mutex_);
      leaving_ = true;
    }
    changed_.notify_all();
    if (thread_.joinable()) {
      context_.TryCancel();
      thread_.join();
    }
  }

  absl::StatusOr<Membership> Join(const Application& application, milliseconds timeout) override {
    PEERTRAIN_CHECK(call_ == nullptr);
    stub_ = v1::Coordinator::NewStub(OpenChannel(address_));
    context_.set_wait_for_ready(true);
    call_ = stub_->PrepareAsyncAttend(&context_, &queue_);
    call_->StartCall(&started_tag_);
    thread_ = std::thread([this] { Drive(); });

    v1::WorkerMessage request;
    ToWire(application, request.mutable_join());
    ASSIGN_OR_RETURN(const v1::CoordinatorMessage reply, Ask(std::move(request), timeout));
    if (reply.welcome().members_size() != application.workers) return UnexpectedReply();
    job_ = reply.job();
    epoch_ = reply.epoch();
    workers_ = application.workers;
    Membership membership{.job = job_, .epoch = epoch_};
    for (const v1::MemberInfo& member : reply.welcome().members()) {
      membership.members.push_back(FromWire(member));
    }
    return membership;
  }

  absl::StatusOr<std::vector<std::string>> Gather(const std::string& bytes,
                                                  milliseconds timeout) override {
    PEERTRAIN_CHECK(call_ != nullptr);
    v1::WorkerMessage request;
    request.mutable_contribution()->set_round(++round_);
    request.mutable_contribution()->set_value(bytes);
    ASSIGN_OR_RETURN(const v1::CoordinatorMessage reply, Ask(std::move(request), timeout));
    const v1::Gathered& gathered = reply.gathered();
    if (reply.job() != job_ || reply.epoch() != epoch_ || gathered.round() != round_ ||
        gathered.values_size() != workers_) {
      return UnexpectedReply();
    }
    return std::vector<std::string>(gathered.values().begin(), gathered.values().end());
  }

  void Leave(const absl::Status& outcome) override {
    std::unique_lock lock(mutex_);
    leaving_ = true;
    changed_.notify_all();
    if (!connected_ || end_) return;
    v1::WorkerMessage request;
    ToWire(outcome, request.mutable_leave());
    Send(std::move(request));
    // The dismissal proves that the coordinator has heard, so the process may exit.
    changed_.wait_for(lock, kAnswerTimeout, [&] { return end_.has_value(); });
  }

 private:
  absl::StatusOr<v1::CoordinatorMessage> Ask(v1::WorkerMessage request, milliseconds timeout) {
    std::unique_lock lock(mutex_);
    const auto answered = [&] { return reply_ || end_; };
    asking_ = true;
    changed_.notify_all();
    Send(std::move(request));
    if (!WaitAwake(changed_, lock, timeout, answered) && connected_) {
      v1::WorkerMessage give_up;
      give_up.mutable_give_up()->set_round(round_);
      Send(std::move(give_up));
      changed_.wait_for(lock, kAnswerTimeout, answered);
    }
    // A reply counts even when the job has failed since: the next call reports that.
    if (reply_) return *std::exchange(reply_, std::nullopt);
    if (!end_) {
      end_ = absl::UnavailableError(absl::StrCat(
          "the coordinator at ", address_, connected_ ? " did not answer" : " could not be reached",
          " within ", static_cast<double>(timeout.count()) / 1000, " s"));
    }
    return end_->ok() ? UnexpectedReply() : *end_;
  }

  absl::Status UnexpectedReply() const {
    return absl::InternalError(
        absl::StrCat("the coordinator at ", address_, " sent a message out of turn"));
  }

  // These two require mutex_.
  void Send(v1::WorkerMessage message) {
    message.set_job(job_);
    message.set_epoch(epoch_);
    outbox_.push_back(std::move(message));
    WriteNext();
  }
  void WriteNext() {
    if (!connected_ || writing_ || finishing_ || end_ || outbox_.empty()) return;
    writing_ = true;
    call_->Write(outbox_.front(), &written_tag_);
  }

  // gRPC's waiting threads take turns at polling all of a process's sockets, and a thread that
  // waited here all the time would double the wake-ups for every gradient. So unless the caller is
  // waiting too, this one only looks now and then.
  bool NextEvent(void** tag, bool* ok) {
    for (;;) {
      const auto event = queue_.AsyncNext(tag, ok, std::chrono::system_clock::time_point());
      if (event != grpc::CompletionQueue::TIMEOUT) return event == grpc::CompletionQueue::GOT_EVENT;
      std::unique_lock lock(mutex_);
      if (changed_.wait_for(lock, kIdlePollInterval, [&] { return asking_ || leaving_; })) break;
    }
    return queue_.Next(tag, ok);
  }

  void Drive() {
    void* tag = nullptr;
    bool ok = false;
    while (NextEvent(&tag, &ok)) {
      std::unique_lock lock(mutex_);
      const bool had_ended = end_.has_value();
      Advance(tag, ok);
      const bool report =
          !had_ended && end_ && !leaving_ && (absl::IsAborted(*end_) || absl::IsUnavailable(*end_));
      const absl::Status failure = report ? *end_ : absl::OkStatus();
      lock.unlock();
      changed_.notify_all();
      if (report && on_failure_) on_failure_(failure);
    }
  }

  // Requires mutex_.
  void Advance(const void* tag, bool ok) {
    if (tag == &written_tag_) {
      writing_ = false;
      outbox_.pop_front();
      if (ok) WriteNext();  // Otherwise the read fails too, and ends the call.
    } else if (tag == &finished_tag_) {
      if (!end_) {
        end_ = absl::UnavailableError(absl::StrCat("lost the coordinator at ", address_, " (",
                                                   call_status_.error_message(), ")"));
      }
      queue_.Shutdown();
    } else if (!ok) {
      finishing_ = true;
      call_->Finish(&call_status_, &finished_tag_);
    } else {
      if (tag == &started_tag_) {
        connected_ = true;
        WriteNext();
      } else if (!incoming_.has_dismissal()) {
        if (!end_) reply_ = std::move(incoming_);
        asking_ = false;
      } else if (!end_) {
        end_ = FromWire(incoming_.dismissal());
      }
      call_->Read(&incoming_, &read_tag_);
    }
  }

  const std::string address_;
  const OnFailure on_failure_;

  // The caller's thread only.
  uint64_t job_ = 0;
  uint32_t epoch_ = 0;
  int workers_ = 0;
  uint64_t round_ = 0;

  // Their addresses name the call's operations.
  char started_tag_ = 0, read_tag_ = 0, written_tag_ = 0, finished_tag_ = 0;
  grpc::CompletionQueue queue_;
  std::unique_ptr<v1::Coordinator::Stub> stub_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<v1::WorkerMessage, v1::CoordinatorMessage>> call_;
  v1::CoordinatorMessage incoming_;
  grpc::Status call_status_;
  std::thread thread_;

  std::mutex mutex_;  // Guards what follows, and the start of operations on call_.
  std::condition_variable changed_;
  std::deque<v1::WorkerMessage> outbox_;
  std::optional<v1::CoordinatorMessage> reply_;
  // Why this worker's part is over. The first cause stays.
  std::optional<absl::Status> end_;
  bool connected_ = false;
  bool asking_ = false;
  bool writing_ = false;
  bool finishing_ = false;
  bool leaving_ = false;
};

class SoloLink final : public CoordinatorLink {
 public:
  absl::StatusOr<Membership> Join(const Application& application, milliseconds) override {
    PEERTRAIN_CHECK(application.workers == 1);
    return Membership{.job = 1, .epoch = 1, .members = {application.member}};
  }

  absl::StatusOr<std::vector<std::string>> Gather(const std::string& bytes, milliseconds) override {
    return std::vector<std::string>{bytes};
  }

  void Leave(const absl::Status&) override {}
};

}  // namespace

std::unique_ptr<CoordinatorLink> MakeGrpcCoordinatorLink(const std::string& address,
                                                         CoordinatorLink::OnFailure on_failure) {
  return std::make_unique<GrpcLink>(address, std::move(on_failure));
}

std::unique_ptr<CoordinatorLink> MakeSoloCoordinatorLink() { return std::make_unique<SoloLink>(); }

}  // namespace peertrain
