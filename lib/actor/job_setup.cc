#include "actor/job_setup.h"

#include <limits>
#include <set>

#include "absl/strings/str_join.h"
#include "actor/device_status.h"
#include "actor/gpu_choice.h"
#include "base/status.h"
#include "protocol/device_needs.h"

namespace peertrain {
namespace {

std::string ShapeText(const Shape& shape) { return "[" + absl::StrJoin(shape, ", ") + "]"; }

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
  if (param.options.row_transport &&
      (param.shape.size() < 2 || param.rows() > std::numeric_limits<uint32_t>::max())) {
    return BadInput(what, " has shape ", ShapeText(param.shape),
                    "; row_transport needs two or more dimensions and fewer than 2^32 rows");
  }
  return absl::OkStatus();
}

absl::Status CheckRange(const char* name, int64_t value, int64_t least,
                        int64_t most = std::numeric_limits<int64_t>::max()) {
  if (value < least) return BadInput(name, " is ", value, "; it must be at least ", least);
  if (value > most) return BadInput(name, " is ", value, "; it must be at most ", most);
  return absl::OkStatus();
}

}  // namespace

absl::Status ValidateModel(const Model& model) {
  if (model.params().empty()) return BadInput("the model has no parameters; call Model::Add");
  std::set<std::string> keys;
  for (const ParamSpec& param : model.params()) {
    if (!keys.insert(param.key.ToString()).second) {
      return BadInput("parameter ", param.key.ToString(), " was added twice");
    }
    RETURN_IF_ERROR(ValidateParam(param));
  }
  return absl::OkStatus();
}

absl::Status ValidateDevice(const WorkerDevice& device, const Placement& placement) {
  if (device.is_gpu() || !AsksForGpu(placement.gpus)) return absl::OkStatus();
  return BadInput("GPUs were asked for (", placement.gpus,
                  "), but this program trains on the CPU; leave out --gpus or PEERTRAIN_GPUS, or "
                  "set JobOptions::device from WorkerDevice::Bind");
}

absl::Status ReserveMemory(Device& device, const std::string& device_name, const JobLayout& layout,
                           std::span<const ParamSpec> params, const UpdateRule& rule) {
  const DeviceNeeds needs = NeedsOf(layout, ShardPlan(params, layout.workers), rule);
  if (const std::optional<Shortfall> shortfall = device.Reserve(needs)) {
    return BadInput("the parameters, their gradients and the optimizer's state need ",
                    shortfall->needed_bytes, " bytes on ", device_name, ", which has ",
                    shortfall->free_bytes,
                    " free; use a smaller model, or end whatever else uses that GPU");
  }
  return StatusOfDevice(device);
}

absl::StatusOr<JobLayout> LayOutJob(const JobOptions& options, const Placement& placement) {
  RETURN_IF_ERROR(CheckRange("JobOptions::batches", options.batches, 1, kUnlimitedBatches));
  RETURN_IF_ERROR(CheckRange("JobOptions::batches_per_update", options.batches_per_update, 0));
  RETURN_IF_ERROR(CheckRange("JobOptions::pause_every", options.pause_every, 0, kUnlimitedBatches));
  RETURN_IF_ERROR(CheckRange("JobOptions::max_nonfinite_run", options.max_nonfinite_run, 1));
  RETURN_IF_ERROR(CheckRange("JobOptions::credit", options.credit, 0));
  RETURN_IF_ERROR(CheckRange("JobOptions::timeout", options.timeout.count(), 1));
  RETURN_IF_ERROR(CheckRange("JobOptions::join_timeout", options.join_timeout.count(), 1));
  RETURN_IF_ERROR(CheckRange("Placement::workers", placement.workers, 1));
  RETURN_IF_ERROR(CheckRange("Placement::rank", placement.rank, 0, placement.workers - 1));
  RETURN_IF_ERROR(CheckRange("Placement::threads", placement.threads, 1));
  if (placement.workers > 1 && placement.coordinator.empty()) {
    return BadInput("a job of ", placement.workers, " workers needs Placement::coordinator");
  }
  return JobLayout{
      .rank = placement.rank,
      .workers = placement.workers,
      .batches = options.batches,
      .quorum = options.batches_per_update > 0 ? options.batches_per_update : placement.workers,
      .credit = options.credit > 0 ? options.credit : placement.workers,
      .pause_every = options.pause_every,
      .max_nonfinite_run = options.max_nonfinite_run};
}

std::map<std::string, std::string> JobFacts(const Model& model, const UpdateRule& rule,
                                            const JobLayout& layout, uint64_t seed) {
  std::map<std::string, std::string> facts = model.facts();
  // The prefixes keep these apart from the user's.
  int position = 0;
  for (const ParamSpec& param : model.params()) {
    facts["parameter " + param.key.ToString()] =
        absl::StrCat(ShapeText(param.shape), param.options.row_transport ? " by rows" : "",
                     " at position ", position++);
  }
  facts["the optimizer"] = rule.Describe();
  facts["the job's batches"] = absl::StrCat(layout.batches);
  facts["the job's batches_per_update"] = absl::StrCat(layout.quorum);
  facts["the job's seed"] = absl::StrCat(seed);
  facts["the job's pause_every"] = absl::StrCat(layout.pause_every);
  facts["the job's max_nonfinite_run"] = absl::StrCat(layout.max_nonfinite_run);
  facts["the job's credit"] = absl::StrCat(layout.credit);
  return facts;
}

}  // namespace peertrain
