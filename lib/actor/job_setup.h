// From what the user passes to Worker::Join to what the coordinator and the protocol need.
#pragma once

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "optim/update_rule.h"
#include "peertrain/worker.h"
#include "protocol/job_layout.h"

namespace peertrain {

absl::Status ValidateModel(const Model& model);

// Checks the options and fills in their defaults. The job's id and epoch are left at 0.
absl::StatusOr<JobLayout> LayOutJob(const JobOptions& options, const Placement& placement);

// Everything that workers must agree on.
std::map<std::string, std::string> JobFacts(const Model& model, const UpdateRule& rule,
                                            const JobLayout& layout, uint64_t seed);

}  // namespace peertrain
