#include "protocol/participant.h"

#include <utility>

namespace peertrain {
namespace {

NodeSpec SharedSpec(JobLayout layout, std::span<const ParamSpec> params, const UpdateRule& rule,
                    const UpdateRule& outer, ChunkLimits limits) {
  if (layout.most_owners > 0) limits.most_owners = layout.most_owners;
  if (layout.mode != Mode::kLocal) return {layout, ShardPlan(params, layout.workers, limits), rule};
  layout.batch_stride = layout.quorum / layout.workers;
  layout.mode = Mode::kSync;
  layout.iterator = true;
  layout.batches = kUnlimitedBatches;
  layout.quorum = layout.workers;
  layout.first_batch = layout.start.version * layout.workers;
  // The inner optimizer moves every row, so all of them travel.
  std::vector<ParamSpec> whole(params.begin(), params.end());
  for (ParamSpec& param : whole) param.options.row_transport = false;
  return {layout, ShardPlan(whole, layout.workers, limits),
          outer.WithAverages(rule.average_decay())};
}

}  // namespace

ParticipantSpec::ParticipantSpec(const JobLayout& layout, std::span<const ParamSpec> params,
                                 const UpdateRule& rule, const UpdateRule& outer,
                                 ChunkLimits limits)
    : shared(SharedSpec(layout, params, rule, outer, limits)) {
  if (layout.mode != Mode::kLocal) return;
  local_steps = layout.quorum / layout.workers;
  const int64_t own_steps = layout.FirstBatchOf(layout.rank) / layout.workers;
  inner = {{.batches = kUnlimitedBatches,
            .max_nonfinite_run = layout.max_nonfinite_run,
            .batch_stride = layout.workers,
            .first_batch = own_steps,
            .start = {.version = own_steps}},
           ShardPlan(params, 1, limits),
           rule.WithAverages(std::nullopt)};
}

Participant::Participant(const ParticipantSpec& spec, Device& device)
    : device_(device),
      shared_(spec.shared.layout, spec.shared.plan, spec.shared.rule, device),
      local_steps_(spec.local_steps) {
  if (spec.inner) inner_.emplace(spec.inner->layout, spec.inner->plan, spec.inner->rule, device);
}

void Participant::OnStep(const Owner::StepWatch& watch) {
  shared_.owner().OnStep(watch);
  if (inner_) inner_->owner().OnStep(watch);
}

int64_t Participant::next_batch() const {
  if (!inner_) return shared_.next_batch();
  return inner_->next_batch() * shared_.layout().workers + shared_.layout().rank;
}

void Participant::Prepare(Task task, RowSets rows) {
  if (!inner_) return shared_.Prepare(task, std::move(rows));
  prepared_ = task;
  if (task == Task::kBatch) inner_->Prepare(task, std::move(rows));
  if (!in_round()) {
    shared_.Prepare(task, {});
  } else if (!in_batch_ && task != Task::kBatch) {
    EndRound();
  }
}

bool Participant::ready() const {
  if (!inner_) return shared_.ready();
  return prepared_ && halted().ok() && (in_round() || shared_.ready());
}

void Participant::Begin() {
  const bool is_local_step = std::exchange(prepared_, std::nullopt) == Task::kBatch;
  if (!is_local_step) {
    shared_.Pin();
    return shared_.Open();
  }
  if (!in_round()) {
    shared_.Pin();
    const Region start{shared_.values().data(), std::ssize(shared_.values())};
    float* const copy = inner_->values().data();
    device_.Gather({&start, 1}, {&copy, 1});
  }
  in_batch_ = true;
  // Within a round, every peer is taken to keep pace.
  inner_->owner().PlaceNextUpdate(shared_.owner().stats().batches +
                                  int64_t{round_.batches} * shared_.layout().workers);
  inner_->Pin();
  inner_->Open();
}

void Participant::EndBatch(double loss, double weight, const std::vector<Tuning>& tunings) {
  const BatchOutcome outcome{.loss = loss, .weight = weight, .tunings = tunings};
  if (!inner_) return shared_.EndBatch(outcome);
  const int64_t used_before = inner_->owner().stats().gradients_used;
  inner_->EndBatch(outcome);
  do {
    inner_->TakeOutgoing();
  } while (inner_->DeliverOwn());
  in_batch_ = false;

  ++round_.batches;
  if (inner_->owner().stats().gradients_used > used_before) {
    round_.loss += loss;
    round_.weight += weight;
  } else {
    ++round_.skipped;
  }
  if (round_.batches == local_steps_ || prepared_.value_or(Task::kBatch) != Task::kBatch) {
    EndRound();
  }
}

void Participant::EndRound() {
  shared_.Open();
  Pusher& pusher = shared_.pusher();
  const std::vector<TensorLayout>& tensors = shared_.plan().tensors();
  for (int tensor = 0; tensor < tensors.size(); ++tensor) {
    if (tensors[tensor].frozen) continue;
    float* change = pusher.GradientToFill(tensor);
    device_.Copy(shared_.ValuesOf(tensor), tensors[tensor].size(), change);
    device_.Add(-1, inner_->ValuesOf(tensor), tensors[tensor].size(), change);
  }
  pusher.PushRemaining();
  if (prepared_) shared_.Prepare(*prepared_, {});
  // No peer needs this worker before it has the seal, so the wait holds nobody up.
  device_.EndTask();
  if (device_.failure().empty()) shared_.EndBatch(round_);
  round_ = {.weight = 0, .batches = 0};
}

const absl::Status& Participant::halted() const {
  return inner_ && !inner_->owner().halted().ok() ? inner_->owner().halted()
                                                  : shared_.owner().halted();
}

}  // namespace peertrain
