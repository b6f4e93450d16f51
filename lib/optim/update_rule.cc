#include "optim/update_rule.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "optim/shared_options.h"

namespace peertrain {
namespace {

std::string DescribeRule(const UpdateRule::Rule& rule) {
  if (const auto* custom = std::get_if<CustomRule>(&rule)) {
    return absl::StrFormat("Custom(%s, state_width %d)", (*custom)->Describe(),
                           (*custom)->state_width());
  }
  const SharedOptions options = *SharedOptionsOf(rule);
  const std::string shared = absl::StrFormat(
      "learn_rate %s, clip_norm %.15g, l2 %.15g, weight_decay %.15g",
      options.learn_rate->description(), options.clip_norm, options.l2, options.weight_decay);
  if (const auto* sgd = std::get_if<SgdOptions>(&rule)) {
    return absl::StrFormat("SGD(%s, momentum %.15g%s)", shared, sgd->momentum,
                           sgd->nesterov ? ", nesterov" : "");
  }
  if (const auto* adam = std::get_if<AdamOptions>(&rule)) {
    return absl::StrFormat(
        "Adam(%s, beta1 %.15g, beta2 %.15g, epsilon %.15g%s%s%s)", shared, adam->beta1, adam->beta2,
        adam->epsilon, adam->rectified ? ", rectified" : "",
        adam->decay_first ? ", decay_first" : "", adam->correct_epsilon ? ", correct_epsilon" : "");
  }
  return absl::StrFormat("Adagrad(%s, epsilon %.15g)", shared,
                         std::get<AdagradOptions>(rule).epsilon);
}

// A limit of 0 is none.
double ClipFactor(double limit, double sum_of_squares) {
  const double norm = std::sqrt(sum_of_squares);
  return limit > 0 && norm > limit ? limit / norm : 1;
}

CustomStep StepOf(const CustomRule& rule, int64_t step, int64_t batch, const Tuning& tuning) {
  return [rule, step, batch, tuning, width = rule->state_width()](const CustomSlice& slice) {
    const auto size = static_cast<size_t>(slice.size);
    std::array<std::span<float>, UpdateRule::kMostStateWidth> state;
    for (int i = 0; i < width; ++i) state[i] = {slice.state + i * slice.state_stride, size};
    rule->Step({.param = {slice.tensor},
                .offset = slice.offset,
                .step = step,
                .batch = batch,
                .gradient = {slice.gradient, size},
                .values = {slice.values, size},
                .state = std::span(state).first(width),
                .stream = slice.stream,
                .tuning = tuning});
  };
}

// Adam's step is rate_factor · rate · m / (√v + epsilon).
struct AdamForm {
  double rate_factor;
  double epsilon;
};

AdamForm FormOf(const AdamOptions& adam, double t) {
  const double fix1 = 1 - std::pow(adam.beta1, t);
  const double fix2 = 1 - std::pow(adam.beta2, t);
  const double corrected = std::sqrt(fix2) / fix1;
  const double epsilon = adam.epsilon * (adam.correct_epsilon ? std::sqrt(fix2) : 1);
  if (!adam.rectified) return {corrected, epsilon};
  const double longest = 2 / (1 - adam.beta2) - 1;
  const double length = longest - 2 * t * (1 - fix2) / fix2;
  // Beside this √v vanishes, so the same kernel steps along m alone.
  constexpr double kDrownsVariance = 0x1p60;
  if (length <= 5) return {kDrownsVariance / fix1, kDrownsVariance};
  const double trust =
      (length - 4) * (length - 2) * longest / ((longest - 4) * (longest - 2) * length);
  return {corrected * std::sqrt(trust), epsilon};
}

}  // namespace

UpdateRule::UpdateRule(Optimizer optimizer) : optimizer_(std::move(optimizer)) {
  for (int group = 1; group < groups(); ++group) {
    for (const Param param : optimizer_.group_params_[group - 1]) group_of_[param.index] = group;
  }
}

const UpdateRule::Rule& UpdateRule::RuleOf(int group) const {
  return group == 0 ? optimizer_.rule_ : optimizer_.groups_[group - 1].rule_;
}

std::string UpdateRule::Describe() const {
  std::string text = DescribeRule(RuleOf(0));
  for (int group = 1; group < groups(); ++group) {
    std::vector<int> tensors;
    for (const auto& [tensor, its_group] : group_of_) {
      if (its_group == group) tensors.push_back(tensor);
    }
    absl::StrAppend(&text, "; ", is_statistics(group) ? "statistics" : DescribeRule(RuleOf(group)),
                    " for parameters ", absl::StrJoin(tensors, " "));
  }
  const auto append = [&](const char* name, std::optional<double> value) {
    if (value) absl::StrAppendFormat(&text, "; %s %.15g", name, *value);
  };
  append("batch clip", optimizer_.batch_clip_);
  append("mean clip", optimizer_.mean_clip_);
  append("averages with decay", optimizer_.average_decay_);
  if (skips_unused()) text += "; unused parameters are skipped";
  return text;
}

int UpdateRule::GroupOf(int tensor) const {
  const auto found = group_of_.find(tensor);
  return found == group_of_.end() ? 0 : found->second;
}

int UpdateRule::state_width(int group) const {
  const Rule& rule = RuleOf(group);
  if (const auto* custom = std::get_if<CustomRule>(&rule)) return (*custom)->state_width();
  if (const auto* sgd = std::get_if<SgdOptions>(&rule)) return sgd->momentum > 0 ? 1 : 0;
  return std::holds_alternative<AdamOptions>(rule) ? 2 : 1;
}

bool UpdateRule::is_custom(int group) const {
  return std::holds_alternative<CustomRule>(RuleOf(group));
}

bool UpdateRule::is_statistics(int group) const {
  return group > 0 && optimizer_.groups_[group - 1].is_statistics_;
}

UpdateRule UpdateRule::WithAverages(std::optional<double> decay) const {
  UpdateRule changed = *this;
  changed.optimizer_.average_decay_ = decay;
  return changed;
}

std::vector<float> UpdateRule::ClipFactors(std::span<const double> sums_of_squares) const {
  std::vector<float> factors(sums_of_squares.size(), 1);
  double clipped_squares = 0;
  for (int tensor = 0; tensor < factors.size(); ++tensor) {
    if (is_statistics(GroupOf(tensor))) continue;
    const std::optional<SharedOptions> options = SharedOptionsOf(RuleOf(GroupOf(tensor)));
    const double factor = ClipFactor(options ? options->clip_norm : 0, sums_of_squares[tensor]);
    factors[tensor] = static_cast<float>(factor);
    clipped_squares += factor * factor * sums_of_squares[tensor];
  }
  const double whole = ClipFactor(optimizer_.batch_clip_.value_or(0), clipped_squares);
  for (int tensor = 0; tensor < factors.size(); ++tensor) {
    if (!is_statistics(GroupOf(tensor)))
      factors[tensor] = static_cast<float>(factors[tensor] * whole);
  }
  return factors;
}

double UpdateRule::MeanClipFactor(double sum_of_squares) const {
  return ClipFactor(optimizer_.mean_clip_.value_or(0), sum_of_squares);
}

absl::StatusOr<StepRule> UpdateRule::Plan(int group, int64_t step, int64_t first_batch,
                                          double gradient_scale, const Tuning& tuning) const {
  const Rule& rule = RuleOf(group);
  const auto t = static_cast<double>(step);
  StepRule plan{.common = {.gradient_scale = static_cast<float>(gradient_scale)}};
  if (const std::optional<double> decay = average_decay()) {
    plan.average_gain = static_cast<float>(1 - std::min(*decay, (1 + t) / (10 + t)));
  }
  if (const auto* custom = std::get_if<CustomRule>(&rule)) {
    plan.kind = StepOf(*custom, step, first_batch, tuning);
    return plan;
  }

  const SharedOptions options = *SharedOptionsOf(rule);
  double rate = tuning.learn_rate ? *tuning.learn_rate : (*options.learn_rate)(first_batch);
  if (!(rate >= 0 && rate <= std::numeric_limits<float>::max())) {
    return absl::OutOfRangeError(absl::StrCat(OwnerOfSettings(group), " learn_rate at batch ",
                                              first_batch, " is ", rate,
                                              "; it must be finite and at least 0"));
  }
  plan.common.l2 = static_cast<float>(tuning.l2.value_or(options.l2));
  plan.common.keep =
      static_cast<float>(1 - rate * tuning.weight_decay.value_or(options.weight_decay));
  if (const auto* sgd = std::get_if<SgdOptions>(&rule)) {
    plan.kind =
        SgdScalars{static_cast<float>(tuning.momentum.value_or(sgd->momentum)), sgd->nesterov};
  } else if (const auto* own = std::get_if<AdamOptions>(&rule)) {
    const AdamOptions adam{.beta1 = tuning.momentum.value_or(own->beta1),
                           .beta2 = tuning.beta2.value_or(own->beta2),
                           .epsilon = tuning.epsilon.value_or(own->epsilon),
                           .rectified = own->rectified,
                           .correct_epsilon = own->correct_epsilon};
    const AdamForm form = FormOf(adam, t);
    rate *= form.rate_factor;
    // The kernels decay what the step has left, so the step grows by as much beforehand.
    if (own->decay_first && plan.common.keep != 0) rate /= plan.common.keep;
    plan.kind = AdamScalars{
        .beta1 = static_cast<float>(adam.beta1),
        .beta2 = static_cast<float>(adam.beta2),
        .gain1 = static_cast<float>(1 - adam.beta1),
        .gain2 = static_cast<float>(1 - adam.beta2),
        .epsilon = std::max(static_cast<float>(form.epsilon), std::numeric_limits<float>::min())};
  } else {
    const double epsilon = tuning.epsilon.value_or(std::get<AdagradOptions>(rule).epsilon);
    plan.kind = AdagradScalars{static_cast<float>(epsilon)};
  }
  plan.common.rate = static_cast<float>(rate);
  return plan;
}

}  // namespace peertrain
