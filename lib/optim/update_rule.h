#pragma once

#include <cstdint>
#include <string>
#include <variant>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "device/device.h"
#include "peertrain/optimizer.h"

namespace peertrain {

// An Optimizer as an owner runs it. The state is the owner's, so that it can be saved and moved
// with the shard.
class UpdateRule {
 public:
  explicit UpdateRule(const Optimizer& optimizer) : options_(optimizer.options_) {}

  // InvalidArgument names a setting that is out of range.
  absl::Status Validate() const;
  std::string Describe() const;

  // What to multiply a tensor's gradient by.
  float ClipFactor(double sum_of_squares) const;

  // Floats of state for each parameter value; they are zero at first.
  int state_width() const;

  // `step` counts from 1. InvalidArgument when the schedule gives an impossible rate.
  absl::StatusOr<StepRule> Plan(int64_t step, int64_t first_batch, double total_weight) const;

 private:
  const AdamOptions* adam() const { return std::get_if<AdamOptions>(&options_); }

  std::variant<SgdOptions, AdamOptions> options_;
};

}  // namespace peertrain
