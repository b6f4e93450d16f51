#include "sim/simulated_worker.h"

#include <algorithm>
#include <utility>

#include "base/check.h"
#include "base/status.h"
#include "protocol/device_needs.h"

namespace peertrain::test {
namespace {

ParticipantSpec SpecOf(JobLayout layout, int rank, Workload& workload, const Faults& faults = {}) {
  layout.rank = rank;
  if (faults.misconfigure) faults.misconfigure(layout);
  return {layout, workload.model().params(), UpdateRule(workload.optimizer()),
          UpdateRule(workload.outer_optimizer()), workload.limits()};
}

// What a GPU would reserve, and what that leaves out: the named rows of sparse tables.
int64_t MostFloats(const ParticipantSpec& spec) {
  const auto& [layout, plan, rule] = spec.shared;
  int64_t most = NeedsOf(spec).floats;
  for (const TensorLayout& tensor : plan.tensors()) {
    if (tensor.sparse) most += (1 + layout.most_gradient_buffers()) * Padded(tensor.size());
  }
  // An owner keeps copies until their update ends, in sizes that double.
  for (const uint32_t id : plan.shard(layout.rank).chunks) {
    const Chunk& chunk = plan.chunks()[id];
    if (chunk.sparse) most += 4 * Padded(chunk.size) * (layout.quorum + layout.credit);
  }
  return most;
}

}  // namespace

SimulatedWorker::SimulatedWorker(const Scenario& scenario, int rank, Workload& workload,
                                 Meetings& meetings)
    : scenario_(scenario),
      rank_(rank),
      workload_(workload),
      meetings_(meetings),
      dice_(Random(scenario.seed).Fork(rank)),
      device_(scenario.as_gpu),
      spec_(SpecOf(scenario.layout, rank, workload, scenario.faults)),
      participant_(spec_, device_),
      most_floats_(scenario.faults.misconfigure
                       ? MostFloats(SpecOf(scenario.layout, rank, workload))
                       : MostFloats(spec_)),
      agenda_(scenario.layout) {
  const absl::Status initialized =
      participant_.shared().Initialize(workload.model().params(), kInitialSeed);
  PEERTRAIN_CHECK(initialized.ok());
  PlanNextTask();
}

absl::Status SimulatedWorker::Step() {
  const Action action = std::move(steps_.front());
  steps_.pop_front();
  return action.run();
}

absl::Status SimulatedWorker::CheckMemory() const {
  if (device_.floats() <= most_floats_) return absl::OkStatus();
  return Broken("rank ", rank_, " holds ", device_.floats(), " floats, over its bound of ",
                most_floats_);
}

void SimulatedWorker::Then(std::function<void()> action) {
  steps_.push_back({[action = std::move(action)] {
    action();
    return absl::OkStatus();
  }});
}

void SimulatedWorker::PlanNextTask() {
  const int64_t batch = participant_.next_batch();
  Task task = agenda_.TaskBefore(batch);
  if (scenario_.layout.iterator) {
    const Stretch& stretch = scenario_.stretches[stretch_];
    task = done_ < stretch.batches[rank_] ? Task::kBatch : stretch.stop;
  }

  int earliest = 0;
  const auto prepare = [&](Task prepared, int64_t rows_of) {
    const int place = dice_.Between(earliest, static_cast<int>(steps_.size()));
    Then([=, this] {
      participant_.Prepare(prepared,
                           prepared == Task::kBatch ? workload_.Rows(rows_of) : RowSets());
    });
    std::rotate(steps_.begin() + place, steps_.end() - 1, steps_.end());
    earliest = place + 1;
  };
  // Only an iterator job's worker can be unsure whether it has another batch.
  const bool may_be_batch = task == Task::kBatch || scenario_.layout.iterator;
  while (may_be_batch && dice_.Chance(scenario_.second_thoughts)) {
    prepare(Task::kBatch, dice_.Between(0, 1000));
  }
  prepare(task, batch);

  if (task == Task::kBatch) {
    steps_.push_back({[this] { return BeginBatch(); }});
  } else {
    Then([=, this] { BeginStop(task); });
  }
  steps_.back().ready = [this] { return participant_.ready(); };
}

absl::Status SimulatedWorker::BeginBatch() {
  const int64_t batch = participant_.next_batch();
  participant_.Begin();
  const BegunBatch begun{.rank = rank_,
                         .index = batch,
                         .update = scenario_.UpdateOf(batch, stretch_, done_++),
                         .version = participant_.shared().VersionOf({})};
  Tensors seen = SeenByBatch(batch);
  RETURN_IF_ERROR(meetings_.NoteBatch(begun));
  RETURN_IF_ERROR(workload_.Begin(begun, seen));

  for (int tensor = static_cast<int>(seen.size()) - 1; tensor >= 0; --tensor) {
    if (workload_.Uses(batch, tensor)) Then([=, this] { Backward(batch, tensor); });
  }
  if (scenario_.faults.meddle) Then([this] { scenario_.faults.meddle(participant_); });
  Then([this] { participant_.current().pusher().PushRemaining(); });
  steps_.push_back({[this, batch, seen = std::move(seen)] {
    if (SeenByBatch(batch) != seen) return Broken("values changed within batch ", batch);
    device_.EndTask();
    const BatchResult result = workload_.Result(batch);
    participant_.EndBatch(result.loss, result.weight);
    return absl::OkStatus();
  }});
  PlanNextTask();
  return absl::OkStatus();
}

Tensors SimulatedWorker::SeenByBatch(int64_t batch) {
  const RowSets rows = workload_.Rows(batch);
  const Node& node = participant_.current();
  Tensors seen(rows.size());
  for (int tensor = 0; tensor < seen.size(); ++tensor) {
    const TensorLayout& layout = node.plan().tensors()[tensor];
    const float* values = node.ValuesOf(tensor);
    if (layout.sparse || !layout.by_rows) {
      const int64_t size = layout.sparse ? std::ssize(rows[tensor]) * layout.cols : layout.size();
      seen[tensor].assign(values, values + size);
      continue;
    }
    for (const uint32_t row : rows[tensor]) {
      const float* first = values + row * layout.cols;
      seen[tensor].insert(seen[tensor].end(), first, first + layout.cols);
    }
  }
  return seen;
}

void SimulatedWorker::Backward(int64_t batch, int tensor) {
  Node& node = participant_.current();
  workload_.AddGradient(batch, tensor, node.ValuesOf(tensor), node.pusher().GradientOf(tensor));
  if (dice_.Chance(0.8)) node.pusher().Push(tensor);
}

void SimulatedWorker::BeginStop(Task task) {
  participant_.Begin();
  PlanLooking(task);
  PlanMeeting();
  Then([this] {
    for (const auto& [tensor, offset, values] : meetings_.assignments()) {
      participant_.shared().Assign(tensor, offset, values);
    }
  });
  PlanMeeting();
  PlanLooking(task);
  PlanMeeting();
  Then([this] {
    const bool last = scenario_.layout.iterator ? stretch_ + 1 == scenario_.stretches.size()
                                                : agenda_.last_pause();
    participant_.EndPause();
    if (last) return;
    if (!scenario_.layout.iterator) agenda_.PassPause();
    ++stretch_;
    done_ = 0;
    PlanNextTask();
  });
}

void SimulatedWorker::PlanLooking(Task task) {
  const Node& node = participant_.shared();
  const std::vector<TensorLayout>& tensors = node.plan().tensors();
  Then([&, task] {
    sight_ = {.stats = node.owner().stats(), .version = node.owner().version()};
    if (task == Task::kBarrier) return;
    sight_.pulled.resize(tensors.size());
    sight_.read.resize(tensors.size());
    for (int tensor = 0; tensor < tensors.size(); ++tensor) {
      if (tensors[tensor].sparse) continue;
      const float* values = node.ValuesOf(tensor);
      sight_.pulled[tensor].assign(values, values + tensors[tensor].size());
    }
  });
  if (task == Task::kBarrier || (rank_ > 0 && !dice_.Chance(1.5 / scenario_.layout.workers)))
    return;
  for (int tensor = 0; tensor < tensors.size(); ++tensor) {
    if (tensors[tensor].frozen && !tensors[tensor].sparse) continue;
    PlanReading(tensor, /*averages=*/false);
    if (spec_.shared.rule.average_decay()) PlanReading(tensor, /*averages=*/true);
  }
}

void SimulatedWorker::PlanReading(int tensor, bool averages) {
  Node& node = participant_.shared();
  Then([&node, tensor, averages] {
    const int64_t size = node.plan().tensors()[tensor].size();
    node.StartReading(CoverOf(node.plan(), tensor, 0, size).pieces, averages);
  });
  Then([this, &node, tensor, averages] {
    Tensors& into = averages ? sight_.averages : sight_.read;
    into.resize(node.plan().tensors().size());
    into[tensor] = node.reader().Finish();
  });
  steps_.back().ready = [&node] { return !node.reader().AwaitedOwner(); };
}

void SimulatedWorker::PlanMeeting() {
  steps_.push_back(
      {[this] { return meetings_.Arrive(rank_, std::exchange(sight_, {}), spec_.shared.plan); }});
  Then([] {});
  steps_.back().ready = [this, number = ++meetings_attended_] {
    return meetings_.held() >= number;
  };
}

}  // namespace peertrain::test
