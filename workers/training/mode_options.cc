#include "training/mode_options.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "training/console.h"

namespace peertrain::trainer {

const char* NameOf(Mode mode) {
  constexpr const char* kNames[] = {"sync", "stale", "async", "local"};
  return kNames[static_cast<int>(mode)];
}

const char* NameOf(Wire wire) {
  constexpr const char* kNames[] = {"fp32", "bf16", "int8"};
  return kNames[static_cast<int>(wire)];
}

absl::Status ModeOptions::Check() const {
  const auto unused = [this](const char* flag, const char* mend) {
    return BadInput(flag, " has no use with --mode ", NameOf(mode), ": ", mend);
  };
  if (staleness && !StalenessInUse()) {
    return unused("--staleness", "leave it out, or give --mode stale or async");
  }
  if (local_steps && !LocalStepsInUse()) {
    return unused("--local-steps", "leave it out, or give --mode local");
  }
  if (batches_per_update && mode == Mode::kLocal) {
    return unused("--batches-per-update", "an update takes --local-steps batches from each worker");
  }
  if (no_scale_lr && !StepsOnFreshMean()) {
    return unused("--no-scale-lr", "the rate is scaled only in sync, and with --staleness 0");
  }
  return absl::OkStatus();
}

std::optional<int> ModeOptions::StalenessInUse() const {
  if (mode != Mode::kStale && mode != Mode::kAsync) return std::nullopt;
  return staleness.value_or(kDefaultStaleness);
}

std::optional<int> ModeOptions::LocalStepsInUse() const {
  if (mode != Mode::kLocal) return std::nullopt;
  return local_steps.value_or(kDefaultLocalSteps);
}

int ModeOptions::OwnersAmong(int workers) const {
  return std::min(owners.value_or(workers), workers);
}

bool ModeOptions::StepsOnFreshMean() const {
  return mode != Mode::kLocal && StalenessInUse().value_or(0) == 0;
}

bool ModeOptions::InLockstep() const {
  return mode != Mode::kAsync && StalenessInUse().value_or(0) == 0;
}

std::string ModeOptions::Describe() const {
  std::string text = NameOf(mode);
  if (const std::optional<int> bound = StalenessInUse()) {
    absl::StrAppend(&text, mode == Mode::kStale ? ", on values up to " : ", drops gradients over ",
                    FormatCount(*bound, "update", "updates"), " old");
  }
  if (const std::optional<int> steps = LocalStepsInUse()) {
    absl::StrAppend(&text, ", averages the workers after every ",
                    FormatCount(*steps, "step", "steps"));
  }
  return absl::StrCat(text, "; ", NameOf(wire), " on the wire");
}

}  // namespace peertrain::trainer
