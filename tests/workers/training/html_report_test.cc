#include "training/html_report.h"

#include <cmath>
#include <limits>

#include "absl/strings/match.h"
#include "support/test.h"
#include "text/unicode.h"
#include "training/chart_axis.h"
#include "training/html_text.h"
#include "training/svg_chart.h"

namespace peertrain::trainer {
namespace {

using Ticks = std::vector<double>;

std::string PageOf(const std::string& metrics, const Overview& overview = {}) {
  std::vector<MetricsRow> history;
  AppendMetricsRows(metrics, history);
  return ToHtml(overview, history);
}

void CheckAllNumbersAreFinite(const std::string& html) {
  for (const char* word : {"nan", "inf"}) CHECK_FALSE(absl::StrContains(html, word));
}

TEST_CASE("Any bytes become text") {
  CHECK(HtmlText(R"(<a b="c" d='e'>&amp;)") == "&lt;a b=&quot;c&quot; d=&#39;e&#39;&gt;&amp;amp;");
  CHECK(HtmlText("é€😀") == "é€😀");
  CHECK(HtmlText(std::string("a\0\x1b\n", 4)) == R"(a\x00\x1b\x0a)");
  // A cut character must not swallow the one after it.
  CHECK(HtmlText("\xff\xe2\x82<\xed\xa0\x80\xc3") == R"(\xff\xe2\x82&lt;\xed\xa0\x80\xc3)");
  CHECK(HtmlText("é<é", 2) == "é&lt;…");
  CHECK(HtmlText("é<", 2) == "é&lt;");
}

TEST_CASE("No label, path, host or advice is markup in the report") {
  const std::string odd = "</td><b onclick=\"x\">\xff";
  const std::string html =
      PageOf(R"({"batches":1,"ents_per_type":{"</td><b onclick='x'>":{"f":0.5},")" +
                 std::string(100'000, 'W') + "\":{}}}\n",
             {.output = odd,
              .stopped_by = odd,
              .time = {.workers = {{.info = {.host = odd, .device = odd}}}, .advice = odd},
              .settings = {{odd, odd}}});
  CHECK_FALSE(absl::StrContains(html, "<b onclick"));
  CHECK(absl::StrContains(html, "&lt;/td&gt;&lt;b onclick=&#39;x&#39;&gt;"));
  CHECK(absl::StrContains(html, ">" + std::string(100, 'W') + "…<"));
  CHECK(IsValidUtf8(html));
  CheckAllNumbersAreFinite(html);
}

TEST_CASE("The report is whole with no evaluation, with one, and with a loss that overflowed") {
  const std::string first =
      R"({"batches":10,"words":500,"loss":40,"score":0.5,"best":true,"words_per_second":900,)"
      R"("ents_per_type":{"FIRST":{"p":1,"r":0.25,"f":0.4}}})"
      "\n";
  const std::string second = R"({"batches":20,"words":900,"loss":null,"score":0,"best":false,)"
                             R"("ents_per_type":null})"
                             "\n";
  for (const std::string& metrics : {std::string(), first, first + second, second}) {
    const std::string html = PageOf(metrics);
    CHECK(html.ends_with("</html>\n"));
    CheckAllNumbersAreFinite(html);
  }
  CHECK(absl::StrContains(PageOf(""), "no evaluation yet"));
  CHECK(absl::StrContains(PageOf(first), "<title>80 at batch 10</title>"));  // 40 per 500 words
  CHECK(absl::StrContains(PageOf(first + second), "FIRST</td><td>100.00</td><td>25.00</td>"));
  CHECK(absl::StrContains(PageOf(second), "No entity"));
}

TEST_CASE("An axis covers its values with round ticks") {
  CHECK(ChartAxis::Linear(0, 2300).ticks() == Ticks{0, 500, 1000, 1500, 2000, 2500});
  CHECK(ChartAxis::Linear(61, 73).ticks() == Ticks{60, 62, 64, 66, 68, 70, 72, 74});
  CHECK(ChartAxis::Linear(0, 2, /*smallest_step=*/1).ticks() == Ticks{0, 1, 2});
  CHECK(ChartAxis::Linear(0, 0).ticks() == Ticks{0, 1});
  CHECK(ChartAxis::Logarithmic(3, 120).ticks() == Ticks{2, 5, 10, 20, 50, 100, 200});
  CHECK(ChartAxis::Logarithmic(3, 4e11).ticks() == Ticks{1, 1e2, 1e4, 1e6, 1e8, 1e10, 1e12});
  CHECK(std::abs(ChartAxis::Logarithmic(1, 100).Place(10) - 0.5) < 1e-12);
  const double place = ChartAxis::Linear(72.5, 72.5).Place(72.5);
  CHECK((place >= 0 && place <= 1));
}

TEST_CASE("A value that is not finite leaves a gap in its curve") {
  const double infinity = std::numeric_limits<double>::infinity();
  const std::string svg = ToSvg(
      {.batches = {0, 1, 2, 3, 4}, .curves = {{"main", {0, 5, infinity, 5, 1e300}}}, .marked = 2});
  CHECK(absl::StrContains(svg, R"(d="M46.0 210.0L120.5 10.0M269.5 10.0")"));
  CheckAllNumbersAreFinite(svg);
}

}  // namespace
}  // namespace peertrain::trainer
