#include "transport/coordinator_call.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "transport/grpc_settings.h"

namespace peertrain {
namespace {

// How late a message may be heard while the worker computes.
constexpr std::chrono::milliseconds kIdlePollInterval(20);

}  // namespace

CoordinatorCall::CoordinatorCall(std::string address, const Access& access,
                                 std::function<void()> on_news)
    : address_(std::move(address)),
      on_news_(std::move(on_news)),
      stub_(v1::Coordinator::NewStub(OpenChannel(address_, access))),
      proof_(access, address_, context_) {
  context_.set_wait_for_ready(true);
  call_ = stub_->PrepareAsyncAttend(&context_, &queue_);
  call_->StartCall(&started_tag_);
  thread_ = std::thread([this] { Drive(); });
}

CoordinatorCall::~CoordinatorCall() {
  {
    const std::lock_guard lock(mutex_);
    awaited_ = finishing_ = true;
  }
  changed_.notify_all();
  context_.TryCancel();
  thread_.join();
}

void CoordinatorCall::Send(v1::WorkerMessage message) {
  message.set_protocol_version(v1::PROTOCOL_VERSION);
  const std::lock_guard lock(mutex_);
  outbox_.push_back(std::move(message));
  WriteNext();
}

std::optional<v1::CoordinatorMessage> CoordinatorCall::Receive(std::chrono::milliseconds wait) {
  std::unique_lock lock(mutex_);
  if (inbox_.empty() && wait.count() > 0) {
    awaited_ = true;
    changed_.notify_all();
    const bool was_connected = connected_;
    changed_.wait_for(lock, wait,
                      [&] { return !inbox_.empty() || !end_.ok() || connected_ != was_connected; });
  }
  if (inbox_.empty()) return std::nullopt;
  v1::CoordinatorMessage message = std::move(inbox_.front());
  inbox_.pop_front();
  return message;
}

bool CoordinatorCall::connected() const {
  const std::lock_guard lock(mutex_);
  return connected_;
}

absl::Status CoordinatorCall::status() const {
  const std::lock_guard lock(mutex_);
  return inbox_.empty() ? end_ : absl::OkStatus();
}

void CoordinatorCall::WriteNext() {
  if (!connected_ || writing_ || finishing_ || outbox_.empty()) return;
  writing_ = true;
  call_->Write(outbox_.front(), &written_tag_);
}

// gRPC's waiting threads take turns at polling all of a process's sockets, and a thread that waited
// here all the time would double the wake-ups for every gradient. So unless the worker is waiting
// too, this one only looks now and then.
bool CoordinatorCall::NextEvent(void** tag, bool* ok) {
  for (;;) {
    const auto event = queue_.AsyncNext(tag, ok, std::chrono::system_clock::time_point());
    if (event != grpc::CompletionQueue::TIMEOUT) return event == grpc::CompletionQueue::GOT_EVENT;
    std::unique_lock lock(mutex_);
    if (changed_.wait_for(lock, kIdlePollInterval, [&] { return awaited_ || finishing_; })) break;
  }
  return queue_.Next(tag, ok);
}

void CoordinatorCall::Drive() {
  void* tag = nullptr;
  bool ok = false;
  while (NextEvent(&tag, &ok)) {
    std::unique_lock lock(mutex_);
    Advance(tag, ok);
    const bool is_news = tag == &finished_tag_ || (tag == &read_tag_ && !awaited_);
    lock.unlock();
    changed_.notify_all();
    if (is_news && on_news_) on_news_();
  }
}

void CoordinatorCall::Advance(const void* tag, bool ok) {
  if (tag == &written_tag_) {
    writing_ = false;
    outbox_.pop_front();
    if (ok) WriteNext();  // Otherwise the read fails too, and ends the call.
  } else if (tag == &finished_tag_) {
    if (call_status_.error_code() == grpc::StatusCode::UNAUTHENTICATED) {
      end_ = absl::UnauthenticatedError(absl::StrCat("the coordinator at ", address_,
                                                     " has another secret: give --credentials "
                                                     "or PEERTRAIN_CREDENTIALS its file"));
    } else if (call_status_.error_code() != grpc::StatusCode::UNAVAILABLE && !unproven_.ok()) {
      end_ = unproven_;
    } else {
      end_ = absl::UnavailableError(absl::StrCat("lost the coordinator at ", address_, " (",
                                                 call_status_.error_message(), ")"));
    }
    queue_.Shutdown();
  } else if (ok && tag == &started_tag_) {
    call_->ReadInitialMetadata(&greeted_tag_);
  } else if (ok && tag == &greeted_tag_) {
    unproven_ = proof_.CheckAnswer(context_);
    connected_ = unproven_.ok();
    WriteNext();
    // A refusal ends this read, and its status then tells why.
    call_->Read(&incoming_, &read_tag_);
  } else if (ok && connected_) {
    inbox_.push_back(std::move(incoming_));
    awaited_ = false;
    call_->Read(&incoming_, &read_tag_);
  } else {
    if (ok) context_.TryCancel();
    finishing_ = true;
    call_->Finish(&call_status_, &finished_tag_);
  }
}

}  // namespace peertrain
