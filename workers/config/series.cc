#include "config/series.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "config/section.h"

namespace peertrain::trainer {
namespace {

Series Constant(double value) {
  return [value](int64_t) { return value; };
}

// Thinc takes a few arguments and never looks at them.
void AcceptUnused(Section& section, const std::string& key, double usual) {
  if (section.Number(key, kNotNegative, usual) != usual) {
    section.Warn(key, "has no effect, here or in spaCy");
  }
}

Series ReadConstantThen(Section& section) {
  const double rate = section.Number("rate", kNotNegative);
  const int64_t steps = section.Integer("steps", 0, kMaxCount);
  const Series then = ReadSeries(section, "schedule");
  return [=](int64_t step) { return step < steps ? rate : then(step - steps); };
}

Series ReadCompounding(Section& section) {
  const double start = section.Number("start", kPositive);
  const double stop = section.Number("stop", kNotNegative);
  const double compound = section.Number("compound", kPositive);
  AcceptUnused(section, "t", 0);
  return [=](int64_t step) {
    const double value = start * std::pow(compound, step);
    return start > stop ? std::max(value, stop) : std::min(value, stop);
  };
}

Series ReadDecaying(Section& section) {
  const double base_rate = section.Number("base_rate", kNotNegative);
  const double decay = section.Number("decay", kNotNegative);
  const double offset = section.Number("t", kNotNegative, 0);
  return [=](int64_t step) { return base_rate / (1 + decay * (offset + step)); };
}

Series ReadWarmupLinear(Section& section) {
  const double peak = section.Number("initial_rate", kNotNegative);
  const double warmup = section.Integer("warmup_steps", 0, kMaxCount);
  const double total = section.Integer("total_steps", 1, kMaxCount);
  return [=](int64_t step) {
    if (step < warmup) return peak * step / warmup;
    return peak * std::max(0.0, total - step) / std::max(1.0, total - warmup);
  };
}

Series ReadSlantedTriangular(Section& section) {
  const double peak = section.Number("max_rate", kNotNegative);
  const double steps = section.Integer("num_steps", 1, kMaxCount);
  const double share = section.Number("cut_frac", {1e-9, 1 - 1e-9, "between 0 and 1"}, 0.1);
  const double ratio = section.Number("ratio", {1, 1e30, "of 1 or more"}, 32);
  const double offset = section.Number("t", kNotNegative, 0);
  AcceptUnused(section, "decay", 1);
  const double rise = std::max(1.0, std::floor(steps * share));
  const double fall = rise * (1 / share - 1);
  return [=](int64_t step) {
    const double time = offset + step + 1;
    const double height = time < rise ? time / rise : 1 - (time - rise) / fall;
    return std::max(0.0, peak * (1 + height * (ratio - 1)) / ratio);
  };
}

Series ReadCyclicTriangular(Section& section) {
  const double low = section.Number("min_lr", kNotNegative);
  const double high = section.Number("max_lr", kNotNegative);
  const int64_t period = section.Integer("period", 1, kMaxCount);
  return [=](int64_t step) {
    const int64_t from_peak = std::abs((step + 1) % (2 * period) - period);
    return high - (high - low) * from_peak / period;
  };
}

Series ReadSchedule(Section section) {
  const std::string name = section.Choice(
      "@schedules", {"constant.v1", "constant_then.v1", "compounding.v1", "decaying.v1",
                     "warmup_linear.v1", "slanted_triangular.v1", "cyclic_triangular.v1"});
  if (name == "constant_then.v1") return ReadConstantThen(section);
  if (name == "compounding.v1") return ReadCompounding(section);
  if (name == "decaying.v1") return ReadDecaying(section);
  if (name == "warmup_linear.v1") return ReadWarmupLinear(section);
  if (name == "slanted_triangular.v1") return ReadSlantedTriangular(section);
  if (name == "cyclic_triangular.v1") return ReadCyclicTriangular(section);
  return Constant(section.Number("rate", kNotNegative));
}

}  // namespace

Series ReadSeries(Section& section, const std::string& key) {
  if (section.IsSection(key)) return ReadSchedule(section.Open(key));
  if (section.IsList(key) && section.IsSet(key)) {
    const std::vector<double> values = section.Numbers(key, kNotNegative);
    if (values.empty()) return Constant(0);
    return [values](int64_t step) { return values[std::min<size_t>(step, values.size() - 1)]; };
  }
  return Constant(section.Number(key, kNotNegative));
}

}  // namespace peertrain::trainer
