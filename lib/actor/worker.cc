#include "peertrain/worker.h"

#include <utility>

#include "actor/actor.h"
#include "actor/param_checks.h"
#include "actor/sha256.h"
#include "base/instructions.h"
#include "base/status.h"

namespace peertrain {
namespace {

absl::Status CheckCallbacks(const Actor& actor, const Callbacks& callbacks) {
  RETURN_IF_ERROR(actor.CheckBetweenTasks("Run"));
  if (actor.layout().iterator) {
    return BadInput(
        "Run needs an indexed job, but JobOptions::batches is unset; set it, or own the "
        "loop with BeginBatch");
  }
  if (!callbacks.compute) return BadInput("Callbacks::compute is not set");
  for (const ParamSpec& param : actor.model().params()) {
    if (!NamesRows(param) || callbacks.name_rows) continue;
    return BadInput("parameter ", param.key.ToString(),
                    param.options.sparse ? " is sparse" : " has row_transport",
                    ", but Callbacks::name_rows is not set");
  }
  return absl::OkStatus();
}

absl::Status RunToNextPause(Worker& worker, Actor& actor, const Callbacks& callbacks) {
  const auto name_next = [&] {
    const std::optional<int64_t> next = worker.next_batch();
    return next && callbacks.name_rows ? worker.Prefetch(actor.NameRows(callbacks.name_rows, *next))
                                       : absl::OkStatus();
  };
  RETURN_IF_ERROR(name_next());
  while (worker.next_batch()) {
    ASSIGN_OR_RETURN(Batch batch, worker.BeginBatch());
    RETURN_IF_ERROR(name_next());
    ASSIGN_OR_RETURN(const BatchResult result, callbacks.compute(batch));
    RETURN_IF_ERROR(batch.End(result));
  }
  ASSIGN_OR_RETURN(Pause pause, worker.BeginPause());
  if (callbacks.pause) RETURN_IF_ERROR(callbacks.pause(pause));
  return pause.End();
}

}  // namespace

absl::StatusOr<Worker> Worker::Join(const Model& model, const Optimizer& optimizer,
                                    const JobOptions& options) {
  RETURN_IF_ERROR(LimitInstructions());
  ASSIGN_OR_RETURN(std::unique_ptr<Actor> actor, Actor::Join(model, optimizer, options));
  return Worker(std::move(actor));
}

Worker::Worker(std::unique_ptr<Actor> actor) : actor_(std::move(actor)) {}
Worker::Worker(Worker&&) noexcept = default;
Worker& Worker::operator=(Worker&&) noexcept = default;
Worker::~Worker() = default;

absl::Status Worker::Run(const Callbacks& callbacks) {
  RETURN_IF_ERROR(CheckCallbacks(*actor_, callbacks));
  return actor_->Run([&] { return RunToNextPause(*this, *actor_, callbacks); });
}

absl::Status Worker::Run(std::function<absl::StatusOr<BatchResult>(Batch&)> compute) {
  return Run(Callbacks{.compute = std::move(compute)});
}

std::optional<int64_t> Worker::next_batch() const { return actor_->next_batch(); }
absl::Status Worker::Prefetch(const RowNames& rows) { return actor_->Prefetch(rows); }
absl::StatusOr<Batch> Worker::BeginBatch(const RowNames& rows) { return actor_->BeginBatch(rows); }
absl::StatusOr<Pause> Worker::BeginPause() { return actor_->BeginPause(); }
absl::Status Worker::Finish() { return actor_->Finish(); }
bool Worker::done() const { return actor_->done(); }

void Worker::ReleaseCheckpointFolder() { actor_->ReleaseCheckpointFolder(); }

void Worker::Abort(const absl::Status& cause) {
  actor_->Conclude(cause.ok() ? absl::AbortedError("Abort was called") : cause).IgnoreError();
}

absl::Status Worker::Barrier() {
  return actor_->Together("Barrier", [](Collectives& all, const std::string& call) {
    return all.Gather(call, "").status();
  });
}

absl::Status Worker::Broadcast(std::span<std::byte> bytes, int root) {
  RETURN_IF_ERROR(CheckRoot(root, actor_->layout().workers));
  return actor_->Together(
      absl::StrCat("Broadcast of ", bytes.size(), " bytes from rank ", root),
      [&](Collectives& all, const std::string& call) { return all.Broadcast(call, bytes, root); });
}

absl::Status Worker::Sum(std::span<double> values) {
  return actor_->Together(
      absl::StrCat("Sum of ", values.size(), " values"),
      [&](Collectives& all, const std::string& call) { return all.Sum(call, values); });
}

absl::StatusOr<std::vector<std::string>> Worker::Gather(const std::string& bytes) {
  absl::StatusOr<std::vector<std::string>> gathered;
  RETURN_IF_ERROR(actor_->Together("Gather", [&](Collectives& all, const std::string& call) {
    gathered = all.Gather(call, bytes);
    return gathered.status();
  }));
  return gathered;
}

TensorView<const float> Worker::Pull(Param param) const {
  const absl::StatusOr<const ParamSpec*> spec = SpecOf(model(), param);
  if (!actor_->succeeded() || !spec.ok() || (*spec)->options.sparse) return {};
  return actor_->HostValues(param);
}

std::string Worker::ParamsSha256() const {
  Sha256 hash;
  for (int index = 0; index < model().params().size(); ++index) {
    const TensorView<const float> values = Pull({index});
    if (values.data() == nullptr) return "";
    hash.Add({values.begin(), values.end()});
  }
  return hash.Hex();
}

absl::StatusOr<std::vector<int>> Worker::OwnersOf(Param param) const {
  RETURN_IF_ERROR(SpecOf(model(), param).status());
  return actor_->OwnersOf(param);
}

std::shared_ptr<const void> Worker::Retain(const float* view) const {
  return actor_->device().Retain(view);
}

const Model& Worker::model() const { return actor_->model(); }
const JobOptions& Worker::options() const { return actor_->options(); }
const WorkerDevice& Worker::device() const { return options().device; }
int Worker::rank() const { return actor_->layout().rank; }
int Worker::batches_per_update() const { return actor_->layout().quorum; }
const std::vector<WorkerInfo>& Worker::workers() const { return actor_->workers(); }
JobStats Worker::job_stats() const { return actor_->job_stats(); }
WorkerStats Worker::worker_stats() const { return actor_->worker_stats(); }

}  // namespace peertrain
