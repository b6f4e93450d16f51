#include "protocol/node.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/check.h"
#include "base/status.h"
#include "protocol/snapshot_layout.h"

namespace peertrain {

absl::Status InitialValues(const ParamSpec& param, uint64_t seed, int64_t offset,
                           std::span<float> values) {
  std::fill(values.begin(), values.end(), 0.0f);
  param.Initialize(seed, offset, values);
  const auto nan =
      std::find_if(values.begin(), values.end(), [](float x) { return std::isnan(x); });
  if (nan == values.end()) return absl::OkStatus();
  return BadInput("the initial value at offset ", offset + (nan - values.begin()), " of parameter ",
                  param.key.ToString(), " is NaN");
}

Node::Node(const JobLayout& layout, ShardPlan plan, const UpdateRule& rule, Device& device)
    : context_{.layout = layout, .plan = std::move(plan), .rule = rule, .device = device},
      owner_(context_),
      replica_(context_, owner_.shard()),
      pusher_(context_),
      reader_(context_),
      next_batch_(layout.FirstBatchOf(layout.rank)) {
  for (int rank = 0; rank < layout.workers; ++rank) pusher_.Grant(rank, layout.first_batch);
}

absl::Status Node::Initialize(std::span<const ParamSpec> params, uint64_t seed) {
  std::vector<float> slice;
  // Calls store(offset from `start`) on slices that stay in the cache.
  const auto fill = [&](int tensor, int64_t start, int64_t size, const auto& store) {
    for (int64_t done = 0; done < size; done += std::ssize(slice)) {
      slice.resize(std::min(size - done, plan().limits().largest));
      RETURN_IF_ERROR(InitialValues(params[tensor], seed, start + done, slice));
      store(done);
    }
    return absl::OkStatus();
  };
  for (const uint32_t id : context_.own_shard().chunks) {
    const Chunk& chunk = plan().chunks()[id];
    const auto assign = [&](int64_t offset) { owner_.shard().Assign(chunk, offset, slice); };
    RETURN_IF_ERROR(fill(chunk.tensor, chunk.start, chunk.size, assign));
  }
  for (int tensor = 0; tensor < params.size(); ++tensor) {
    const TensorLayout& layout = plan().tensors()[tensor];
    if (!layout.frozen || layout.sparse) continue;
    const auto assign = [&](int64_t offset) { Assign(tensor, offset, slice); };
    RETURN_IF_ERROR(fill(tensor, 0, layout.size(), assign));
  }
  return absl::OkStatus();
}

void Node::Assign(int tensor, int64_t offset, std::span<const float> values) {
  const TensorLayout& layout = plan().tensors()[tensor];
  const auto write = [&](int64_t begin, int64_t end, const auto& store) {
    // In parts no larger than a message, for which a GPU has room.
    for (int64_t part = plan().limits().largest; begin < end; begin += part) {
      store(begin, values.subspan(begin - offset, std::min(part, end - begin)));
    }
  };
  const int64_t end = offset + std::ssize(values);
  if (!layout.sparse) {
    write(offset, end, [&](int64_t at, std::span<const float> part) {
      context_.Write(part, context_.values.get() + layout.model_offset + at);
    });
  }
  for (uint32_t id = layout.first_chunk; id < layout.end_chunk; ++id) {
    const Chunk& chunk = plan().chunks()[id];
    if (chunk.owner != context_.layout.rank) continue;
    write(std::max(offset, chunk.start), std::min(end, chunk.start + chunk.size),
          [&](int64_t at, std::span<const float> part) {
            owner_.shard().Assign(chunk, at - chunk.start, part);
          });
  }
}

std::vector<std::span<float>> Node::SnapshotSlices(bool all_frozen) {
  std::vector<std::span<float>> arrays = owner_.shard().Arrays();
  for (int tensor = 0; tensor < plan().tensors().size(); ++tensor) {
    const TensorLayout& frozen = plan().tensors()[tensor];
    if (IsEverywhere(frozen) &&
        (all_frozen || PartWith(tensor, layout().workers) == layout().rank)) {
      arrays.push_back(values().subspan(frozen.model_offset, frozen.size()));
    }
  }
  std::vector<std::span<float>> slices;
  for (std::span<float> array : arrays) {
    for (; !array.empty(); array = array.subspan(slices.back().size())) {
      slices.push_back(array.first(std::min<size_t>(array.size(), plan().limits().largest)));
    }
  }
  return slices;
}

absl::Status Node::Save(Blob& part) {
  Device& device = context_.device;
  std::vector<float> downloaded;
  int64_t offset = 0;
  for (std::span<float> slice : SnapshotSlices(/*all_frozen=*/false)) {
    if (!device.is_host()) {
      downloaded.resize(slice.size());
      device.Download(slice.data(), downloaded);
      slice = downloaded;
    }
    RETURN_IF_ERROR(part.Write(std::exchange(offset, offset + std::ssize(slice)), slice));
  }
  return device.failure().empty() ? absl::OkStatus() : absl::InternalError(device.failure());
}

absl::Status Node::Load(const Blob& floats) {
  std::vector<float> read;
  int64_t offset = 0;
  for (const std::span<float> slice : SnapshotSlices(/*all_frozen=*/true)) {
    read.resize(slice.size());
    RETURN_IF_ERROR(floats.Read(std::exchange(offset, offset + std::ssize(slice)), read));
    context_.Write(read, slice.data());
  }
  return absl::OkStatus();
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
