// From what the user passes to Worker::Join to what the coordinator and the protocol need.
#pragma once

#include <map>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "optim/update_rule.h"
#include "peertrain/job.h"
#include "protocol/participant.h"

namespace peertrain {

absl::Status ValidateModel(const Model& model);

// Refuses GPUs that were asked for and would go unused.
absl::Status ValidateDevice(const WorkerDevice& device, const Placement& placement);

// InvalidArgument, with the bytes needed and free, when this worker's part does not fit.
absl::Status ReserveMemory(Device& device, const std::string& device_name,
                           const ParticipantSpec& spec);

// Checks the options and fills in their defaults. The job's id and epoch are left at 0.
absl::StatusOr<JobLayout> LayOutJob(const JobOptions& options, const Placement& placement);

// The one for kLocal's owners.
UpdateRule OuterRule(const JobOptions& options);
// Checks both optimizers, against the model and the mode.
absl::Status ValidateRules(const Model& model, const UpdateRule& rule, const JobOptions& options);

// Everything that workers must agree on.
std::map<std::string, std::string> JobFacts(const Model& model, const UpdateRule& rule,
                                            const JobLayout& layout, const JobOptions& options);

}  // namespace peertrain
