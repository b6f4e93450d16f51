#include "protocol/node.h"

#include <utility>

#include "base/check.h"
#include "base/status.h"

namespace peertrain {
namespace {

Context MakeContext(const JobLayout& layout, ShardPlan plan, const UpdateRule& rule,
                    Device& device) {
  DeviceFloats values = device.Allocate(plan.model_extent());
  return {.layout = layout,
          .plan = std::move(plan),
          .rule = rule,
          .device = device,
          .outbox = Outbox(layout.job, layout.epoch, layout.rank),
          .values = std::move(values)};
}

}  // namespace

Node::Node(const JobLayout& layout, std::span<const ParamSpec> params, const UpdateRule& rule,
           uint64_t seed, Device& device, ChunkLimits limits)
    : context_(MakeContext(layout, ShardPlan(params, layout.workers, limits), rule, device)),
      owner_(context_, params, seed),
      replica_(context_),
      pusher_(context_) {}

void Node::Prepare(const Task& task, RowSets rows) {
  PEERTRAIN_CHECK(!prepared_);
  prepared_ = task;
  prepared_rows_ = std::move(rows);
  replica_.Request(task.version, task.batch ? &prepared_rows_ : nullptr);
}

bool Node::ready() const {
  return prepared_ && owner_.version() == prepared_->version && !replica_.AwaitedOwner() &&
         !(prepared_->batch && pusher_.AwaitedOwner());
}

std::string Node::DescribeWait() const {
  const auto batch = owner_.AwaitedBatch();
  if (batch && owner_.version() < prepared_->version) {
    return absl::StrCat("batch ", *batch, " from rank ", layout().WorkerOf(*batch));
  }
  if (const auto owner = replica_.AwaitedOwner()) {
    return absl::StrCat("version ", prepared_->version, " from rank ", *owner);
  }
  return absl::StrCat("credit from rank ", pusher_.AwaitedOwner().value_or(layout().rank));
}

void Node::Begin() {
  PEERTRAIN_CHECK(ready());
  const Task task = *std::exchange(prepared_, std::nullopt);
  replica_.Pin(task.version);
  if (task.batch) {
    pusher_.Begin(*task.batch, std::move(prepared_rows_));
  } else {
    context_.device.BeginTask({});
  }
}

const float* Node::ValuesOf(int tensor) const {
  return context_.values.get() + plan().tensors()[tensor].model_offset;
}

void Node::EndBatch(double loss, double weight) {
  pusher_.End(loss, weight);
  replica_.Unpin();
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

absl::Status Node::Dispatch(int from, MessageBody body) {
  if (auto* values = std::get_if<Values>(&body)) {
    const int64_t version = values->version;
    RETURN_IF_ERROR(replica_.Receive(from, std::move(*values)));
    pusher_.Grant(from, layout().FirstBatch(version));
    return absl::OkStatus();
  }
  if (const auto* credit = std::get_if<Credit>(&body)) {
    pusher_.Grant(from, credit->summed);
    return absl::OkStatus();
  }
  if (auto* pull = std::get_if<Pull>(&body)) return owner_.Receive(from, std::move(*pull));
  if (auto* gradient = std::get_if<Gradient>(&body)) {
    RETURN_IF_ERROR(owner_.Receive(from, std::move(*gradient)));
  } else if (auto* seal = std::get_if<Seal>(&body)) {
    RETURN_IF_ERROR(owner_.Receive(from, std::move(*seal)));
  }
  // A worker does not pull from itself, so this stands in for its own answer.
  pusher_.Grant(layout().rank, layout().FirstBatch(owner_.version()));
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
