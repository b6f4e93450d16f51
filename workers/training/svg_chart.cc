#include "training/svg_chart.h"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "training/chart_axis.h"
#include "training/console.h"
#include "training/html_text.h"

namespace peertrain::trainer {
namespace {

constexpr int kChartWidth = 360;
constexpr int kChartHeight = 250;
// The plot within it.
constexpr int kPlotLeft = 46;
constexpr int kPlotRight = 344;
constexpr int kPlotTop = 10;
constexpr int kPlotBottom = 210;

constexpr size_t kMostDots = 40;
constexpr double kLeastLogarithmicRatio = 20;

// An axis around anything beyond these would overflow or underflow.
bool IsDrawable(double value) {
  return value == 0 || (std::abs(value) > 1e-100 && std::abs(value) < 1e100);
}

struct Plot {
  ChartAxis across;
  ChartAxis up;

  double X(double batches) const { return std::lerp(kPlotLeft, kPlotRight, across.Place(batches)); }
  double Y(double value) const { return std::lerp(kPlotBottom, kPlotTop, up.Place(value)); }
};

// Unset if there is nothing to draw.
std::optional<Plot> FitPlot(const Chart& chart) {
  std::vector<double> values;
  for (const Curve& curve : chart.curves) {
    std::ranges::copy_if(curve.values, std::back_inserter(values), IsDrawable);
  }
  if (values.empty()) return std::nullopt;
  const auto [least, most] = std::ranges::minmax(values);
  const bool logarithmic =
      chart.may_be_logarithmic && least > 0 && most >= kLeastLogarithmicRatio * least;
  const double last = std::max(1.0, std::ranges::max(chart.batches));
  return Plot{ChartAxis::Linear(0, last, /*smallest_step=*/1),
              logarithmic
                  ? ChartAxis::Logarithmic(least, most)
                  : ChartAxis::Linear(chart.from_zero ? std::min(least, 0.0) : least, most)};
}

std::string DrawAxes(const Plot& plot) {
  std::string svg;
  for (const double tick : plot.up.ticks()) {
    absl::StrAppendFormat(&svg,
                          R"(<path class="grid" d="M%d %.1fH%d"/>)"
                          R"(<text x="%d" y="%.1f" text-anchor="end">%s</text>)",
                          kPlotLeft, plot.Y(tick), kPlotRight, kPlotLeft - 6, plot.Y(tick) + 4,
                          ShortNumber(tick));
  }
  for (const double tick : plot.across.ticks()) {
    absl::StrAppendFormat(&svg,
                          R"(<path class="grid" d="M%.1f %dv5"/>)"
                          R"(<text x="%.1f" y="%d" text-anchor="middle">%s</text>)",
                          plot.X(tick), kPlotBottom, plot.X(tick), kPlotBottom + 18,
                          ShortNumber(tick));
  }
  absl::StrAppendFormat(&svg, R"(<text x="%d" y="%d" text-anchor="middle">batches</text>)",
                        (kPlotLeft + kPlotRight) / 2, kChartHeight - 4);
  if (plot.up.logarithmic()) {
    absl::StrAppendFormat(&svg, R"(<text x="%d" y="%d" text-anchor="end">log scale</text>)",
                          kPlotRight, kPlotTop + 14);
  }
  return svg;
}

std::string DrawCurve(const Plot& plot, const std::vector<double>& batches, const Curve& curve) {
  const std::vector<double>& values = curve.values;
  std::string path;
  std::string dots;
  for (size_t i = 0; i < values.size(); ++i) {
    if (!IsDrawable(values[i])) continue;
    const double x = plot.X(batches[i]);
    const double y = plot.Y(values[i]);
    const bool begins = i == 0 || !IsDrawable(values[i - 1]);
    const bool ends = i + 1 == values.size() || !IsDrawable(values[i + 1]);
    absl::StrAppendFormat(&path, "%c%.1f %.1f", begins ? 'M' : 'L', x, y);
    if (values.size() > kMostDots && !(begins && ends)) continue;
    absl::StrAppendFormat(
        &dots, R"(<circle cx="%.1f" cy="%.1f" r="2.2"><title>%s at batch %s</title></circle>)", x,
        y, ShortNumber(values[i]), FormatCount(static_cast<int64_t>(batches[i])));
  }
  return absl::StrFormat(R"(<g class="%s"><path class="line" d="%s"/>%s</g>)", curve.style, path,
                         dots);
}

}  // namespace

std::string ToSvg(const Chart& chart) {
  std::string svg = absl::StrFormat(R"(<svg viewBox="0 0 %d %d" role="img" aria-label="%s">)",
                                    kChartWidth, kChartHeight, HtmlText(chart.title));
  const std::optional<Plot> plot = FitPlot(chart);
  if (!plot) {
    return svg +
           absl::StrFormat(R"(<text x="%d" y="%d" text-anchor="middle">no values</text></svg>)",
                           kChartWidth / 2, kChartHeight / 2);
  }
  svg += DrawAxes(*plot);
  for (const Curve& curve : chart.curves) svg += DrawCurve(*plot, chart.batches, curve);
  if (chart.marked && IsDrawable(chart.curves.back().values[*chart.marked])) {
    absl::StrAppendFormat(&svg, R"(<circle class="ring" cx="%.1f" cy="%.1f" r="6"/>)",
                          plot->X(chart.batches[*chart.marked]),
                          plot->Y(chart.curves.back().values[*chart.marked]));
  }
  return svg + "</svg>";
}

}  // namespace peertrain::trainer
