#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "device/device.h"
#include "peertrain/optimizer.h"

namespace peertrain {

// An Optimizer as an owner runs it. The state is the owner's, so that it can be saved and moved
// with the shard. All but Validate require that Validate passes.
class UpdateRule {
 public:
  // One group's kind and settings.
  using Rule = Optimizer::Rule;
  static constexpr int kMostStateWidth = 16;

  explicit UpdateRule(Optimizer optimizer);

  // InvalidArgument names a setting that is out of range, or that contradicts the model or device.
  absl::Status Validate(std::span<const ParamSpec> params, bool on_gpu) const;
  // The same for what a batch brings along.
  absl::Status ValidateTunings(std::span<const Tuning> tunings) const;
  std::string Describe() const;

  // Group 0 has the tensors that are in no other.
  int groups() const { return 1 + static_cast<int>(optimizer_.groups_.size()); }
  int GroupOf(int tensor) const;
  // Floats of state for each value; they are zero at first.
  int state_width(int group) const;
  bool is_custom(int group) const;
  bool is_statistics(int group) const;
  bool skips_unused() const { return optimizer_.skips_unused_; }

  std::optional<double> average_decay() const { return optimizer_.average_decay_; }
  UpdateRule WithAverages(std::optional<double> decay) const;

  // What to multiply each tensor of a batch's gradient by, given their finite sums of squares.
  std::vector<float> ClipFactors(std::span<const double> sums_of_squares) const;
  bool clips_mean() const { return optimizer_.mean_clip_.has_value(); }
  // Requires clips_mean().
  double MeanClipFactor(double sum_of_squares) const;

  // `step` counts from 1. OutOfRange when the schedule gives an impossible rate.
  absl::StatusOr<StepRule> Plan(int group, int64_t step, int64_t first_batch, double gradient_scale,
                                const Tuning& tuning = {}) const;

 private:
  const Rule& RuleOf(int group) const;
  absl::Status ValidateGroups(std::span<const ParamSpec> params) const;

  Optimizer optimizer_;
  // By tensor, for those not in group 0.
  std::map<int, int> group_of_;
};

}  // namespace peertrain
