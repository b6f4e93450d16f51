#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>

#include "optim/update_rule.h"
#include "peertrain/optimizer.h"

namespace peertrain {

using CustomRule = std::shared_ptr<const CustomOptimizer>;

// The settings that every built-in optimizer has.
struct SharedOptions {
  const Schedule* learn_rate = nullptr;
  double clip_norm = 0;
  double l2 = 0;
  double weight_decay = 0;
};

// Nothing for a custom rule. The result points into `rule`.
inline std::optional<SharedOptions> SharedOptionsOf(const UpdateRule::Rule& rule) {
  const auto of = [](const auto* options) {
    return SharedOptions{&options->learn_rate, options->clip_norm, options->l2,
                         options->weight_decay};
  };
  if (const auto* sgd = std::get_if<SgdOptions>(&rule)) return of(sgd);
  if (const auto* adam = std::get_if<AdamOptions>(&rule)) return of(adam);
  if (const auto* adagrad = std::get_if<AdagradOptions>(&rule)) return of(adagrad);
  return std::nullopt;
}

// How a message about one of the group's settings begins.
inline std::string OwnerOfSettings(int group) {
  return group == 0 ? "the optimizer's" : "optimizer group " + std::to_string(group) + "'s";
}

}  // namespace peertrain
