#include "peertrain/optimizer.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "absl/strings/str_format.h"

namespace peertrain {
namespace {

// `decay` maps the share of the batches after the warm-up that are done to a share of the peak.
Schedule WarmupThen(const char* name, double peak, int64_t warmup, int64_t total,
                    double (*decay)(double)) {
  return {absl::StrFormat("%s(%.15g, %d, %d)", name, peak, warmup, total), [=](int64_t batch) {
            if (batch < warmup)
              return peak * static_cast<double>(batch) / static_cast<double>(warmup);
            if (batch >= total) return 0.0;
            return peak *
                   decay(static_cast<double>(batch - warmup) / static_cast<double>(total - warmup));
          }};
}

}  // namespace

Schedule::Schedule(double constant)
    : Schedule(absl::StrFormat("%.15g", constant), [constant](int64_t) { return constant; }) {}

Schedule::Schedule(std::string description, std::function<double(int64_t)> rate)
    : description_(std::move(description)), rate_(std::move(rate)) {}

Schedule Schedule::WarmupLinear(double peak, int64_t warmup, int64_t total) {
  return WarmupThen("WarmupLinear", peak, warmup, total, [](double done) { return 1 - done; });
}

Schedule Schedule::WarmupCosine(double peak, int64_t warmup, int64_t total) {
  return WarmupThen("WarmupCosine", peak, warmup, total,
                    [](double done) { return (1 + std::cos(std::numbers::pi * done)) / 2; });
}

Optimizer Sgd(SgdOptions options) { return Optimizer(std::move(options)); }
Optimizer Adam(AdamOptions options) { return Optimizer(std::move(options)); }

}  // namespace peertrain
