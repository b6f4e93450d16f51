// Line charts over a job's batches, as SVG elements for a web page.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace peertrain::trainer {

struct Curve {
  // The CSS class that gives it its `color`.
  std::string style;
  // One for each of the chart's batches. Those that are not finite leave a gap.
  std::vector<double> values;
};

struct Chart {
  std::string title;
  // Ascending.
  std::vector<double> batches;
  // The last lies on top.
  std::vector<Curve> curves;
  // Whether the axis begins at 0, or else near the least value.
  bool from_zero = true;
  // Uses a logarithmic axis if all values are positive and lie far apart.
  bool may_be_logarithmic = false;
  // The place of a value of the last curve to draw a ring around.
  std::optional<size_t> marked;
};

std::string ToSvg(const Chart& chart);

}  // namespace peertrain::trainer
