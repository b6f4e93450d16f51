// What UpdateRule refuses.

#include <cmath>
#include <limits>
#include <utility>

#include "base/status.h"
#include "optim/shared_options.h"
#include "optim/update_rule.h"

namespace peertrain {
namespace {

constexpr double kSmallest = std::numeric_limits<float>::min();
constexpr double kLargest = std::numeric_limits<float>::max();

// The ranges of one group's settings. NaN is in none of them.
class Ranges {
 public:
  explicit Ranges(int group) : group_(group) {}

  absl::Status NotNegative(const char* name, double value) const {
    return Require(value >= 0 && value <= kLargest, name, value, "finite and at least 0");
  }
  absl::Status Positive(const char* name, double value) const {
    return Require(value > 0 && value <= kLargest, name, value, "finite and above 0");
  }
  absl::Status Fraction(const char* name, double value) const {
    return Require(value >= 0 && value < 1, name, value, "at least 0 and below 1");
  }
  // A smaller one is flushed to zero, and a value with no gradient would become 0 / 0.
  absl::Status Epsilon(double value) const {
    RETURN_IF_ERROR(Require(value >= kSmallest, "epsilon", value, "at least 1.2e-38"));
    return NotNegative("epsilon", value);
  }

  absl::Status Require(bool holds, const char* name, double value, const std::string& range) const {
    if (holds) return absl::OkStatus();
    return BadInput(OwnerOfSettings(group_), " ", name, " is ", value, "; it must be ", range);
  }

 private:
  int group_;
};

absl::Status ValidateCustom(int group, const CustomRule& rule, bool on_gpu) {
  if (rule == nullptr) return BadInput(OwnerOfSettings(group), " custom rule is null");
  const int width = rule->state_width();
  RETURN_IF_ERROR(Ranges(group).Require(width >= 0 && width <= UpdateRule::kMostStateWidth,
                                        "state_width", width,
                                        absl::StrCat("from 0 to ", UpdateRule::kMostStateWidth)));
  if (!on_gpu || rule->runs_on_gpu()) return absl::OkStatus();
  return BadInput("the job's device is a GPU, but runs_on_gpu() is false for ",
                  OwnerOfSettings(group), " custom rule ", rule->Describe());
}

absl::Status ValidateRule(int group, const UpdateRule::Rule& rule, bool on_gpu) {
  const std::optional<SharedOptions> options = SharedOptionsOf(rule);
  if (!options) return ValidateCustom(group, std::get<CustomRule>(rule), on_gpu);
  const Ranges ranges(group);
  const double first_rate = (*options->learn_rate)(0);
  if (std::isnan(first_rate)) {
    return BadInput(OwnerOfSettings(group), " learn_rate ", options->learn_rate->description(),
                    " is not a number at batch 0");
  }
  RETURN_IF_ERROR(ranges.NotNegative("learn_rate", first_rate));
  RETURN_IF_ERROR(ranges.NotNegative("clip_norm", options->clip_norm));
  RETURN_IF_ERROR(ranges.NotNegative("l2", options->l2));
  RETURN_IF_ERROR(ranges.NotNegative("weight_decay", options->weight_decay));
  if (const auto* sgd = std::get_if<SgdOptions>(&rule)) {
    RETURN_IF_ERROR(ranges.Fraction("momentum", sgd->momentum));
    return ranges.Require(!sgd->nesterov || sgd->momentum > 0, "momentum", sgd->momentum,
                          "above 0 when nesterov is set");
  }
  if (const auto* adam = std::get_if<AdamOptions>(&rule)) {
    RETURN_IF_ERROR(ranges.Fraction("beta1", adam->beta1));
    RETURN_IF_ERROR(ranges.Fraction("beta2", adam->beta2));
    return ranges.Epsilon(adam->epsilon);
  }
  return ranges.Epsilon(std::get<AdagradOptions>(rule).epsilon);
}

absl::Status ValidateTuning(int group, const UpdateRule::Rule& rule, const Tuning& tuning) {
  const Ranges ranges(group);
  RETURN_IF_ERROR(ranges.NotNegative("learn_rate", tuning.learn_rate.value_or(0)));
  RETURN_IF_ERROR(ranges.Fraction("momentum", tuning.momentum.value_or(0)));
  RETURN_IF_ERROR(ranges.Fraction("beta2", tuning.beta2.value_or(0)));
  RETURN_IF_ERROR(ranges.Epsilon(tuning.epsilon.value_or(1)));
  RETURN_IF_ERROR(ranges.NotNegative("l2", tuning.l2.value_or(0)));
  RETURN_IF_ERROR(ranges.NotNegative("weight_decay", tuning.weight_decay.value_or(0)));
  if (std::holds_alternative<AdamOptions>(rule) || std::holds_alternative<CustomRule>(rule)) {
    return absl::OkStatus();
  }
  const auto* sgd = std::get_if<SgdOptions>(&rule);
  const bool has_momentum = sgd != nullptr && sgd->momentum > 0;
  const char* lacking = tuning.momentum.value_or(0) > 0 && !has_momentum ? "momentum"
                        : tuning.beta2                                   ? "beta2"
                        : tuning.epsilon && sgd != nullptr               ? "epsilon"
                                                                         : nullptr;
  if (lacking == nullptr) return absl::OkStatus();
  return BadInput("a batch tunes ", OwnerOfSettings(group), " ", lacking,
                  ", but it began without one; give it one before the job begins");
}

}  // namespace

absl::Status UpdateRule::ValidateTunings(std::span<const Tuning> tunings) const {
  if (std::ssize(tunings) > groups()) {
    return BadInput("a batch has ", tunings.size(), " tunings, but the optimizer takes ", groups());
  }
  for (int group = 0; group < tunings.size(); ++group) {
    RETURN_IF_ERROR(ValidateTuning(group, RuleOf(group), tunings[group]));
  }
  return absl::OkStatus();
}

absl::Status UpdateRule::Validate(std::span<const ParamSpec> params, bool on_gpu) const {
  for (int group = 0; group < groups(); ++group) {
    RETURN_IF_ERROR(ValidateRule(group, RuleOf(group), on_gpu));
  }
  RETURN_IF_ERROR(ValidateGroups(params));
  const Ranges ranges(0);
  if (const auto& limit = optimizer_.batch_clip_) {
    RETURN_IF_ERROR(ranges.Positive("batch clip", *limit));
  }
  if (const auto& limit = optimizer_.mean_clip_) {
    RETURN_IF_ERROR(ranges.Positive("mean clip", *limit));
  }
  const std::optional<double> decay = average_decay();
  if (!decay) return absl::OkStatus();
  RETURN_IF_ERROR(ranges.Fraction("decay of averages", *decay));
  for (const ParamSpec& param : params) {
    if (!param.options.sparse || param.options.frozen) continue;
    return BadInput("the optimizer keeps averages, which change every row at every step, but ",
                    param.key.ToString(), " is a sparse table that is trained");
  }
  return absl::OkStatus();
}

absl::Status UpdateRule::ValidateGroups(std::span<const ParamSpec> params) const {
  std::vector<int> found_in(params.size());
  for (int group = 1; group < groups(); ++group) {
    const std::string name = absl::StrCat("optimizer group ", group);
    const Optimizer& own = optimizer_.groups_[group - 1];
    const char* misplaced = !own.groups_.empty() ? "WithGroup"
                            : own.batch_clip_    ? "WithBatchClip"
                            : own.mean_clip_     ? "WithMeanClip"
                            : own.average_decay_ ? "WithAverages"
                            : own.skips_unused_  ? "WithUnusedSkipped"
                                                 : nullptr;
    if (misplaced != nullptr) {
      return BadInput(name, " was made with ", misplaced, ", which is for the whole optimizer");
    }
    const std::vector<Param>& members = optimizer_.group_params_[group - 1];
    if (members.empty()) return BadInput(name, " has no parameters");
    for (const Param param : members) {
      if (param.index < 0 || param.index >= std::ssize(params)) {
        return BadInput(name, " has parameter ", param.index, ", but the model has ", params.size(),
                        " parameters");
      }
      const std::string key = params[param.index].key.ToString();
      if (params[param.index].options.frozen) return BadInput(key, " is frozen, but is in ", name);
      const int earlier = std::exchange(found_in[param.index], group);
      if (earlier == group) return BadInput(key, " is in ", name, " twice");
      if (earlier != 0) {
        return BadInput(key, " is in both optimizer groups ", earlier, " and ", group);
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace peertrain
