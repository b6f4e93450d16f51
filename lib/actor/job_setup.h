// From what the user passes to Worker::Join to what the coordinator and the protocol need.
#pragma once

#include <set>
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

absl::Status ValidateOptions(const JobOptions& options, const Placement& placement);
absl::Status ValidateRecovery(const Recovery& recovery, const Placement& placement);

// For one epoch, from its very start. `quorum` is the job's K, where that does not follow the
// workers. The job's id and epoch are left at 0.
JobLayout LayOutJob(const JobOptions& options, int quorum, int rank, int workers);

// The one for kLocal's owners.
UpdateRule OuterRule(const JobOptions& options);
// Checks both optimizers, against the model and the mode.
absl::Status ValidateRules(const Model& model, const UpdateRule& rule, const JobOptions& options);

// Sets the facts to everything that workers must agree on.
Heritage WithFacts(Heritage heritage, const Model& model, const UpdateRule& rule,
                   const JobOptions& options, const Device& device);
// Those that Recovery::allow_inexact lets differ.
std::set<std::string> InexactFacts(const Recovery& recovery, bool for_resume);

}  // namespace peertrain
