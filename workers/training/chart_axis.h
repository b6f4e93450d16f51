#pragma once

#include <string>
#include <vector>

namespace peertrain::trainer {

// A chart's axis, which runs from one round number to another.
class ChartAxis {
 public:
  // Both cover `least` to `most`, which must be finite and in order, and for the second positive.
  static ChartAxis Linear(double least, double most, double smallest_step = 0);
  static ChartAxis Logarithmic(double least, double most);

  // From 0 at the first tick to 1 at the last.
  double Place(double value) const;
  // At least two, ascending.
  const std::vector<double>& ticks() const { return ticks_; }
  bool logarithmic() const { return logarithmic_; }

 private:
  std::vector<double> ticks_;
  bool logarithmic_ = false;
};

// Such as "0.25", "800", "1.5k" or "20M".
std::string ShortNumber(double value);

}  // namespace peertrain::trainer
