#include "optim/update_rule.h"

#include <cmath>
#include <limits>

#include "absl/strings/str_format.h"
#include "base/status.h"

namespace peertrain {
namespace {

constexpr double kLargest = std::numeric_limits<float>::max();

absl::Status CheckNotNegative(const std::string& name, double value) {
  if (value >= 0 && value <= kLargest) return absl::OkStatus();
  return BadInput("the optimizer's ", name, " is ", value, "; it must be finite and at least 0");
}

absl::Status CheckBeta(const char* name, double value) {
  if (value >= 0 && value < 1) return absl::OkStatus();
  return BadInput("the optimizer's ", name, " is ", value, "; it must be at least 0 and below 1");
}

}  // namespace

absl::Status UpdateRule::Validate() const {
  RETURN_IF_ERROR(std::visit(
      [](const auto& options) {
        RETURN_IF_ERROR(CheckNotNegative("learn_rate", options.learn_rate(0)));
        RETURN_IF_ERROR(CheckNotNegative("clip_norm", options.clip_norm));
        RETURN_IF_ERROR(CheckNotNegative("l2", options.l2));
        return CheckNotNegative("weight_decay", options.weight_decay);
      },
      options_));
  if (adam() == nullptr) return absl::OkStatus();
  RETURN_IF_ERROR(CheckBeta("beta1", adam()->beta1));
  RETURN_IF_ERROR(CheckBeta("beta2", adam()->beta2));
  // A smaller one is flushed to zero, and a value with no gradient would become 0 / 0.
  if (adam()->epsilon >= std::numeric_limits<float>::min()) {
    return CheckNotNegative("epsilon", adam()->epsilon);
  }
  return BadInput("the optimizer's epsilon is ", adam()->epsilon, "; it must be at least 1.2e-38");
}

std::string UpdateRule::Describe() const {
  const std::string shared = std::visit(
      [](const auto& options) {
        return absl::StrFormat("learn_rate %s, clip_norm %.15g, l2 %.15g, weight_decay %.15g",
                               options.learn_rate.description(), options.clip_norm, options.l2,
                               options.weight_decay);
      },
      options_);
  if (adam() == nullptr) return absl::StrFormat("SGD(%s)", shared);
  return absl::StrFormat("Adam(%s, beta1 %.15g, beta2 %.15g, epsilon %.15g)", shared, adam()->beta1,
                         adam()->beta2, adam()->epsilon);
}

float UpdateRule::ClipFactor(double sum_of_squares) const {
  const double limit = std::visit([](const auto& options) { return options.clip_norm; }, options_);
  const double norm = std::sqrt(sum_of_squares);
  return limit > 0 && norm > limit ? static_cast<float>(limit / norm) : 1.0f;
}

int UpdateRule::state_width() const { return adam() != nullptr ? 2 : 0; }

absl::StatusOr<StepRule> UpdateRule::Plan(int64_t step, int64_t first_batch,
                                          double total_weight) const {
  StepRule plan;
  double rate = 0;
  std::visit(
      [&](const auto& options) {
        rate = options.learn_rate(first_batch);
        plan.common.l2 = static_cast<float>(options.l2);
        plan.common.keep = static_cast<float>(1 - rate * options.weight_decay);
      },
      options_);
  RETURN_IF_ERROR(CheckNotNegative(absl::StrCat("learn_rate at batch ", first_batch), rate));
  if (const AdamOptions* options = adam()) {
    const auto t = static_cast<double>(step);
    rate *= std::sqrt(1 - std::pow(options->beta2, t)) / (1 - std::pow(options->beta1, t));
    plan.adam = AdamScalars{.beta1 = static_cast<float>(options->beta1),
                            .beta2 = static_cast<float>(options->beta2),
                            .gain1 = static_cast<float>(1 - options->beta1),
                            .gain2 = static_cast<float>(1 - options->beta2),
                            .epsilon = static_cast<float>(options->epsilon)};
  }
  plan.common.rate = static_cast<float>(rate);
  plan.common.gradient_scale = static_cast<float>(1 / total_weight);
  return plan;
}

}  // namespace peertrain
