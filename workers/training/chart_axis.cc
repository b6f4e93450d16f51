#include "training/chart_axis.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"

namespace peertrain::trainer {
namespace {

constexpr double kMostSteps = 6;

// The least of 1, 2, 5, 10, 20 and so on, and of their tenths, that is at least `value`.
double RoundStep(double value) {
  const double magnitude = std::pow(10, std::floor(std::log10(value)));
  for (const double factor : {1, 2, 5}) {
    if (factor * magnitude >= value) return factor * magnitude;
  }
  return 10 * magnitude;
}

}  // namespace

ChartAxis ChartAxis::Linear(double least, double most, double smallest_step) {
  // Closer ticks would get equal labels.
  const double span = std::max(most - least, 0.01 * std::max(std::abs(least), std::abs(most)));
  const double step = RoundStep(std::max(span > 0 ? span / kMostSteps : 1, smallest_step));
  ChartAxis axis;
  const double first = std::floor(least / step);
  const int steps = std::max(1, static_cast<int>(std::ceil(most / step) - first));
  for (int i = 0; i <= steps; ++i) axis.ticks_.push_back((first + i) * step);
  return axis;
}

ChartAxis ChartAxis::Logarithmic(double least, double most) {
  const int first = static_cast<int>(std::floor(std::log10(least)));
  const int decades = std::max(1, static_cast<int>(std::ceil(std::log10(most))) - first);
  const int stride = static_cast<int>(std::ceil(decades / kMostSteps));
  ChartAxis axis;
  axis.logarithmic_ = true;
  for (int power = first; power < first + decades + stride; power += stride) {
    axis.ticks_.push_back(std::pow(10, power));
    if (decades > 3) continue;
    for (const double factor : {2, 5}) axis.ticks_.push_back(factor * std::pow(10, power));
  }
  std::vector<double>& ticks = axis.ticks_;
  while (ticks.size() > 2 && ticks[ticks.size() - 2] >= most) ticks.pop_back();
  while (ticks.size() > 2 && ticks[1] <= least) ticks.erase(ticks.begin());
  return axis;
}

double ChartAxis::Place(double value) const {
  const auto scale = [this](double x) { return logarithmic_ ? std::log(x) : x; };
  return (scale(value) - scale(ticks_.front())) / (scale(ticks_.back()) - scale(ticks_.front()));
}

std::string ShortNumber(double value) {
  const double size = std::abs(value);
  if (size < 1e3 || size >= 1e9) return absl::StrFormat("%.4g", value);
  return size < 1e6 ? absl::StrFormat("%.4gk", value / 1e3) : absl::StrFormat("%.4gM", value / 1e6);
}

}  // namespace peertrain::trainer
