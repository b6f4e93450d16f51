#include "protocol/node.h"

#include <algorithm>
#include <utility>

#include "base/check.h"
#include "base/status.h"

namespace peertrain {

Node::Node(const JobLayout& layout, ShardPlan plan, const UpdateRule& rule, Device& device)
    : context_{.layout = layout, .plan = std::move(plan), .rule = rule, .device = device},
      owner_(context_),
      replica_(context_, owner_.shard()),
      pusher_(context_),
      reader_(context_),
      next_batch_(layout.FirstBatchOf(layout.rank)) {
  for (int rank = 0; rank < layout.workers; ++rank) pusher_.Grant(rank, layout.first_batch);
}

void Node::Prepare(Task task, RowSets rows) {
  PEERTRAIN_CHECK(prepared_.value_or(Task::kBatch) == Task::kBatch);
  prepared_ = task;
  if (task == Task::kBatch) {
    prepared_rows_ = std::move(rows);
    prepared_rows_.resize(plan().tensors().size());
    replica_.Request(layout().OldestVersionFor(next_batch_), prepared_rows_);
  } else {
    rest_due_ = true;
    RestIfDue();
  }
}

void Node::RestIfDue() {
  if (!rest_due_ || replica_.OwnerYetToAnswer()) return;
  rest_due_ = false;
  ++pauses_;
  for (int rank = 0; rank < layout().workers; ++rank) {
    context_.outbox.Post(rank, Rest{pauses_, next_batch_});
  }
  if (prepared_ == Task::kPause) replica_.RequestAll(pauses_);
}

bool Node::ready() const {
  if (!prepared_ || rest_due_) return false;
  if (prepared_ == Task::kBatch) {
    return owner_.version() >= layout().OldestVersionFor(next_batch_) && !replica_.AwaitedOwner() &&
           !pusher_.AwaitedOwner();
  }
  return owner_.pauses() == pauses_ && (prepared_ == Task::kBarrier || !replica_.AwaitedOwner());
}

bool Node::WaitsAsOwner() const {
  if (prepared_ != Task::kBatch && !rest_due_) return owner_.pauses() < pauses_;
  return owner_.version() < layout().OldestVersionFor(next_batch_);
}

int Node::AwaitedTensor() const {
  const std::optional<uint32_t> missing = WaitsAsOwner() ? owner_.AwaitedChunk() : std::nullopt;
  const int owner = replica_.AwaitedOwner().value_or(plan().owners().front());
  return plan().chunks()[missing.value_or(plan().shard(owner).chunks.back())].tensor;
}

std::string Node::DescribeWait() const {
  const int64_t version = layout().OldestVersionFor(next_batch_);
  const bool for_version = prepared_ == Task::kBatch || rest_due_;
  if (WaitsAsOwner()) return owner_.DescribeWait();
  if (const auto owner = replica_.AwaitedOwner()) {
    return absl::StrCat("version ", for_version ? version : owner_.version(), " from rank ",
                        *owner);
  }
  return absl::StrCat("credit from rank ", pusher_.AwaitedOwner().value_or(layout().rank));
}

void Node::Pin() {
  PEERTRAIN_CHECK(ready());
  in_barrier_ = prepared_ == Task::kBarrier;
  if (!in_barrier_) replica_.Pin(owner_.version());
}

void Node::Open() {
  const Task task = *std::exchange(prepared_, std::nullopt);
  if (task == Task::kPause) context_.device.BeginTask({});
  if (task != Task::kBatch) return;
  pusher_.Begin(next_batch_, std::move(prepared_rows_), replica_.versions());
  next_batch_ += layout().workers;
}

void Node::EndBatch(BatchOutcome outcome) {
  outcome.snapshot = snapshot_;
  pusher_.End(outcome);
  replica_.EndBatch();
}

void Node::EndPause() {
  if (!in_barrier_) replica_.EndPause();
  if (!layout().iterator) return;
  next_batch_ = owner_.resume_batch() + layout().rank;
  if (layout().mode != Mode::kAsync) return;
  for (const int owner : plan().owners()) pusher_.Grant(owner, next_batch_);
}

int64_t Node::VersionOf(std::span<const int> owners) const {
  // What has no owner never changes, and goes by the rest.
  if (owners.empty()) owners = plan().owners();
  int64_t version = replica_.versions()[owners.front()];
  for (const int owner : owners) version = std::min(version, replica_.versions()[owner]);
  return version;
}

absl::Status Node::Receive(Message message) {
  const bool from_peer =
      message.from >= 0 && message.from < layout().workers && message.from != layout().rank;
  absl::Status status = from_peer && message.job == layout().job && message.epoch == layout().epoch
                            ? Dispatch(message.from, std::move(message.body))
                            : absl::InternalError("it is not a peer in this job and epoch");
  if (status.ok()) return status;
  return absl::InternalError(
      absl::StrCat("refused a message from rank ", message.from, ": ", status.message()));
}

absl::Status Node::ReceiveValues(int from, Values values) {
  if (values.feed == Feed::kRead) return reader_.Receive(from, std::move(values));
  const int64_t version = values.version;
  RETURN_IF_ERROR(replica_.Receive(from, std::move(values)));
  if (layout().mode == Mode::kSync) {
    pusher_.Grant(from, layout().FirstBatch(std::min(version, layout().last_version())));
  }
  RestIfDue();
  return absl::OkStatus();
}

absl::Status Node::Dispatch(int from, MessageBody body) {
  const auto handle = [&]<typename Kind>(Kind& message) {
    if constexpr (std::is_same_v<Kind, Values>) {
      return ReceiveValues(from, std::move(message));
    } else if constexpr (std::is_same_v<Kind, Credit>) {
      pusher_.Grant(from, message.summed);
      return absl::OkStatus();
    } else if constexpr (std::is_same_v<Kind, SliceRequest> || std::is_same_v<Kind, Slice>) {
      return absl::InternalError("it is for the vault");
    } else {
      return owner_.Receive(from, std::move(message));
    }
  };
  RETURN_IF_ERROR(std::visit(handle, body));
  // A worker does not pull from itself, so this stands in for its own answer.
  if (layout().mode == Mode::kSync) {
    pusher_.Grant(layout().rank, layout().FirstBatch(owner_.version()));
  }
  return absl::OkStatus();
}

std::vector<Message> Node::TakeOutgoing() {
  std::vector<Message> outgoing;
  for (Message& message : context_.outbox.Take()) {
    (message.to == layout().rank ? own_messages_ : outgoing).push_back(std::move(message));
  }
  return outgoing;
}

bool Node::DeliverOwn() {
  if (own_messages_.empty()) return false;
  for (Message& message : std::exchange(own_messages_, {})) {
    const absl::Status status = Dispatch(message.from, std::move(message.body));
    PEERTRAIN_CHECK(status.ok());
  }
  return true;
}

}  // namespace peertrain
