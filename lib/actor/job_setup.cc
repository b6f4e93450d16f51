#include "actor/job_setup.h"

#include <algorithm>
#include <limits>
#include <set>

#include "absl/strings/str_join.h"
#include "actor/device_status.h"
#include "actor/gpu_choice.h"
#include "actor/param_checks.h"
#include "base/status.h"
#include "model/given_values.h"
#include "protocol/device_needs.h"

namespace peertrain {
namespace {

constexpr char kArithmetic[] = "the device's arithmetic";
constexpr char kThreads[] = "the threads per worker";
constexpr char kQuorum[] = "the job's batches_per_update";
constexpr char kOwners[] = "the job's owners";

// Otherwise an update takes one batch, or one round, from each worker that there is.
bool KeepsItsQuorum(const JobOptions& options) {
  return options.mode == Mode::kAsync || (options.batches && options.mode != Mode::kLocal);
}

std::string ShapeText(const Shape& shape) { return "[" + absl::StrJoin(shape, ", ") + "]"; }

std::string NameOf(Mode mode) {
  constexpr const char* kNames[] = {"sync", "stale", "async", "local"};
  return kNames[static_cast<int>(mode)];
}

std::string NameOf(Wire wire) {
  constexpr const char* kNames[] = {"fp32", "bf16", "int8"};
  return kNames[static_cast<int>(wire)];
}

absl::Status ValidateParam(const ParamSpec& param) {
  constexpr int64_t kMostElements = int64_t{1} << 40;
  const std::string what = "parameter " + param.key.ToString();
  int64_t elements = 1;
  for (const int64_t extent : param.shape) {
    if (extent < 1 || extent > kMostElements / elements) {
      return BadInput(what, " has shape ", ShapeText(param.shape),
                      "; every dimension must be at least 1, and their product at most 2^40");
    }
    elements *= extent;
  }
  if (!param.initializer) return BadInput(what, " has no initializer");
  const auto* given = param.initializer.target<GivenValues>();
  if (given != nullptr && std::ssize(*given->values) != elements) {
    return BadInput(what, " has shape ", ShapeText(param.shape), ", which is ", elements,
                    " values, but was given ", given->values->size());
  }
  // A row is never cut, and must fit in a message.
  if (NamesRows(param) &&
      (param.shape.size() < 2 || param.rows() > std::numeric_limits<uint32_t>::max() ||
       param.cols() > ChunkLimits().largest_sparse)) {
    return BadInput(
        what, " has shape ", ShapeText(param.shape), "; ",
        param.options.sparse ? "sparse" : "row_transport",
        " needs two or more dimensions, and fewer than 2^32 rows of at most 2^24 values");
  }
  return absl::OkStatus();
}

absl::Status CheckRange(const char* name, int64_t value, int64_t least,
                        int64_t most = std::numeric_limits<int64_t>::max()) {
  if (value < least) return BadInput(name, " is ", value, "; it must be at least ", least);
  if (value > most) return BadInput(name, " is ", value, "; it must be at most ", most);
  return absl::OkStatus();
}

absl::Status CheckRanges(const JobOptions& options, const Placement& placement) {
  // Beyond these, a number is taken for a typing mistake.
  constexpr int kMostStaleness = 1 << 16;
  constexpr int kMostLocalSteps = 1 << 18;
  RETURN_IF_ERROR(
      CheckRange("JobOptions::batches", options.batches.value_or(1), 1, kUnlimitedBatches));
  RETURN_IF_ERROR(CheckRange("JobOptions::batches_per_update", options.batches_per_update, 0));
  RETURN_IF_ERROR(CheckRange("JobOptions::mode", static_cast<int>(options.mode), 0,
                             static_cast<int>(Mode::kLocal)));
  RETURN_IF_ERROR(CheckRange("JobOptions::wire", static_cast<int>(options.wire), 0,
                             static_cast<int>(Wire::kInt8)));
  RETURN_IF_ERROR(
      CheckRange("JobOptions::staleness", options.staleness.value_or(0), 0, kMostStaleness));
  RETURN_IF_ERROR(
      CheckRange("JobOptions::local_steps", options.local_steps.value_or(1), 1, kMostLocalSteps));
  RETURN_IF_ERROR(CheckRange("JobOptions::pause_every", options.pause_every, 0, kUnlimitedBatches));
  RETURN_IF_ERROR(CheckRange("JobOptions::max_nonfinite_run", options.max_nonfinite_run, 1));
  RETURN_IF_ERROR(CheckRange("JobOptions::credit", options.credit, 0));
  RETURN_IF_ERROR(CheckRange("JobOptions::owners", options.owners, 0));
  RETURN_IF_ERROR(CheckRange("JobOptions::timeout", options.timeout.count(), 1));
  RETURN_IF_ERROR(CheckRange("JobOptions::join_timeout", options.join_timeout.count(), 1));
  RETURN_IF_ERROR(CheckRange("Placement::workers", placement.workers, 1, kMaxWorkers));
  RETURN_IF_ERROR(CheckRange("Placement::rank", placement.rank, 0, placement.workers - 1));
  RETURN_IF_ERROR(CheckRange("Placement::threads", placement.threads, 1));
  RETURN_IF_ERROR(CheckRange("Placement::heartbeat", placement.heartbeat.count(), 100));
  if (const PortRange& ports = placement.ports; ports.first != 0 || ports.last != 0) {
    RETURN_IF_ERROR(CheckRange("PortRange::last", ports.last, 1, 65535));
    RETURN_IF_ERROR(CheckRange("PortRange::first", ports.first, 1, ports.last));
  }
  if (placement.workers > 1 && placement.coordinator.empty()) {
    return BadInput("a job of ", placement.workers, " workers needs Placement::coordinator");
  }
  return absl::OkStatus();
}

absl::Status CheckContradictions(const JobOptions& options, const Placement& placement) {
  const int workers = placement.workers;
  const Mode mode = options.mode;
  const auto unused = [&](const char* name, const auto& value, const char* advice) {
    return BadInput("JobOptions::", name, " is ", value, ", but the mode is ", NameOf(mode), "; ",
                    advice);
  };
  if (options.staleness && mode != Mode::kStale && mode != Mode::kAsync) {
    return unused("staleness", *options.staleness, "it is for stale and async");
  }
  if (options.local_steps && mode != Mode::kLocal) {
    return unused("local_steps", *options.local_steps, "it is for local");
  }
  if (options.outer_optimizer && mode != Mode::kLocal) {
    return unused("outer_optimizer", "set", "it is for local");
  }
  const int quorum = options.batches_per_update;
  if (quorum > 0 && mode == Mode::kLocal) {
    return unused("batches_per_update", quorum, "there local_steps sets an update's size");
  }
  if (options.credit > 0 && mode == Mode::kAsync) {
    return unused("credit", options.credit, "there an owner holds one batch from each worker");
  }
  if (options.batches) return absl::OkStatus();
  if (options.pause_every > 0) {
    return BadInput(
        "JobOptions::pause_every is ", options.pause_every,
        ", but batches is unset; an iterator job pauses when its workers call BeginPause");
  }
  if (quorum > 0 && quorum != workers && mode != Mode::kAsync &&
      placement.arrival == Arrival::kFounder) {
    return BadInput("JobOptions::batches_per_update is ", quorum,
                    ", but batches is unset; an iterator job in ", NameOf(mode),
                    " takes one batch from each of its ", workers, " workers");
  }
  return absl::OkStatus();
}

}  // namespace

bool IsLibrarysFact(const std::string& name) {
  const auto begins = [&](const char* prefix) { return name.starts_with(prefix); };
  return name == "the optimizer" || begins("parameter ") || begins("the job's ") ||
         begins("the device's ") || begins("the threads ");
}

absl::Status ValidateModel(const Model& model) {
  for (const auto& [name, value] : model.facts()) {
    if (!IsLibrarysFact(name)) continue;
    return BadInput(
        "the fact \"", name,
        "\" has a name that the library keeps for its own; give Model::SetFact another");
  }
  if (model.params().empty()) return BadInput("the model has no parameters; call Model::Add");
  std::set<std::string> keys;
  for (const ParamSpec& param : model.params()) {
    if (!keys.insert(param.key.ToString()).second) {
      return BadInput("parameter ", param.key.ToString(), " was added twice");
    }
    RETURN_IF_ERROR(ValidateParam(param));
  }
  if (std::all_of(model.params().begin(), model.params().end(),
                  [](const ParamSpec& param) { return param.options.frozen; })) {
    return BadInput("all ", keys.size(), " of the model's parameters are frozen");
  }
  return absl::OkStatus();
}

absl::Status ValidateDevice(const WorkerDevice& device, const Placement& placement) {
  if (device.is_gpu() || !AsksForGpu(placement.gpus)) return absl::OkStatus();
  return BadInput("GPUs were asked for (", placement.gpus,
                  "), but this program trains on the CPU; leave out --gpus or PEERTRAIN_GPUS, or "
                  "set JobOptions::device from WorkerDevice::Bind");
}

absl::Status ReserveMemory(Device& device, const std::string& device_name,
                           const ParticipantSpec& spec) {
  if (const std::optional<Shortfall> shortfall = device.Reserve(NeedsOf(spec))) {
    return BadInput("the parameters, their gradients and the optimizer's state need ",
                    shortfall->needed_bytes, " bytes on ", device_name, ", which has ",
                    shortfall->free_bytes,
                    " free; use a smaller model, or end whatever else uses that GPU");
  }
  return StatusOfDevice(device);
}

absl::Status ValidateOptions(const JobOptions& options, const Placement& placement) {
  RETURN_IF_ERROR(CheckRanges(options, placement));
  return CheckContradictions(options, placement);
}

absl::Status ValidateRecovery(const Recovery& recovery, const Placement& placement) {
  constexpr std::chrono::milliseconds kUnset(0);
  RETURN_IF_ERROR(CheckRange("Recovery::checkpoint_every",
                             recovery.checkpoint_every.value_or(kUnset).count(), 0));
  RETURN_IF_ERROR(
      CheckRange("Recovery::snapshot_every", recovery.snapshot_every.value_or(kUnset).count(), 0));
  RETURN_IF_ERROR(CheckRange("Recovery::reconnect_timeout", recovery.reconnect_timeout.count(), 1));
  if (recovery.checkpoint_folder.empty() &&
      (recovery.start != Recovery::Start::kFresh || recovery.checkpoint_every)) {
    return BadInput("Recovery::", recovery.checkpoint_every ? "checkpoint_every" : "start",
                    " is set, but checkpoint_folder is empty");
  }
  if (recovery.snapshot_every && !recovery.snapshots) {
    return BadInput("Recovery::snapshot_every is set, but snapshots is false");
  }
  if (placement.arrival != Arrival::kFounder && placement.coordinator.empty()) {
    return BadInput("a worker that joins late needs Placement::coordinator");
  }
  return absl::OkStatus();
}

JobLayout LayOutJob(const JobOptions& options, int quorum, int rank, int workers) {
  JobLayout layout{.rank = rank,
                   .workers = workers,
                   .batches = options.batches.value_or(kUnlimitedBatches),
                   .quorum = KeepsItsQuorum(options) ? quorum : workers,
                   .credit = options.credit > 0 ? options.credit : workers,
                   .pause_every = options.pause_every,
                   .max_nonfinite_run = options.max_nonfinite_run,
                   .iterator = !options.batches,
                   .mode = options.mode,
                   .wire = options.wire,
                   .most_owners = options.owners};
  if (layout.steps_early()) layout.staleness = options.staleness.value_or(kDefaultStaleness);
  if (layout.mode == Mode::kLocal) {
    layout.quorum *= options.local_steps.value_or(kDefaultLocalSteps);
  }
  return layout;
}

UpdateRule OuterRule(const JobOptions& options) {
  return UpdateRule(options.outer_optimizer.value_or(Sgd({.learn_rate = 1})));
}

absl::Status ValidateRules(const Model& model, const UpdateRule& rule, const JobOptions& options) {
  RETURN_IF_ERROR(rule.Validate(model.params(), options.device.is_gpu()));
  if (options.mode == Mode::kAsync && rule.clips_mean()) {
    return BadInput(
        "the optimizer has WithMeanClip, but the mode is async, where owners share no "
        "mean; use WithBatchClip");
  }
  if (options.mode != Mode::kLocal) return absl::OkStatus();
  for (const ParamSpec& param : model.params()) {
    if (!param.options.sparse) continue;
    return BadInput("parameter ", param.key.ToString(),
                    " is sparse, but the mode is local, where each worker has the whole model");
  }
  const UpdateRule outer = OuterRule(options);
  if (outer.average_decay()) {
    return BadInput(
        "JobOptions::outer_optimizer has WithAverages; give that to the job's own "
        "optimizer, and it averages the outer steps");
  }
  const absl::Status status = outer.Validate(model.params(), options.device.is_gpu());
  return status.ok() ? status : BadInput("in JobOptions::outer_optimizer, ", status.message());
}

Heritage WithFacts(Heritage heritage, const Model& model, const UpdateRule& rule,
                   const JobOptions& options, const Device& device) {
  const JobLayout layout = LayOutJob(options, heritage.batches_per_update, 0, 1);
  std::map<std::string, std::string>& facts = heritage.facts = model.facts();
  // The prefixes keep these apart from the user's. Checkpoints hold them, so neither their names
  // nor the wording of their values may change.
  int position = 0;
  for (const ParamSpec& param : model.params()) {
    facts["parameter " + param.key.ToString()] =
        absl::StrCat(ShapeText(param.shape), param.options.row_transport ? " by rows" : "",
                     param.options.sparse ? " sparse" : "", param.options.frozen ? " frozen" : "",
                     " at position ", position++);
  }
  facts["the optimizer"] = rule.Describe();
  facts["the job's batches"] = options.batches ? absl::StrCat(*options.batches) : "unset";
  facts["the job's mode"] = NameOf(layout.mode);
  if (layout.mode == Mode::kLocal) {
    facts["the job's local_steps"] = absl::StrCat(layout.quorum / layout.workers);
    facts["the job's outer_optimizer"] = OuterRule(options).Describe();
  }
  if (KeepsItsQuorum(options)) facts[kQuorum] = absl::StrCat(layout.quorum);
  facts["the job's staleness"] = absl::StrCat(layout.staleness);
  facts["the job's wire"] = NameOf(layout.wire);
  facts["the job's seed"] = absl::StrCat(options.seed);
  facts["the job's initialize_on_rank_zero"] = options.initialize_on_rank_zero ? "true" : "false";
  facts["the job's pause_every"] = absl::StrCat(layout.pause_every);
  facts["the job's max_nonfinite_run"] = absl::StrCat(layout.max_nonfinite_run);
  facts["the job's credit"] = absl::StrCat(options.credit);
  facts["the job's checkpoint_folder"] =
      options.recovery.checkpoint_folder.empty() ? "unset" : "set";
  if (options.owners > 0) facts[kOwners] = absl::StrCat(options.owners);
  facts[kArithmetic] = device.arithmetic();
  facts[kThreads] = absl::StrCat(heritage.threads);
  return heritage;
}

std::set<std::string> InexactFacts(const Recovery& recovery, bool for_resume) {
  std::set<std::string> names;
  // Workers must agree on them, but they change no result.
  if (for_resume) names.insert(kOwners);
  if (!recovery.allow_inexact) return names;
  names.insert(recovery.inexact_facts.begin(), recovery.inexact_facts.end());
  names.insert({kArithmetic, kThreads});
  if (for_resume) names.insert(kQuorum);
  return names;
}

}  // namespace peertrain
