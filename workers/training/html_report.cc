#include "training/html_report.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "training/console.h"
#include "training/html_style.h"
#include "training/html_text.h"
#include "training/svg_chart.h"

namespace peertrain::trainer {
namespace {

using History = std::span<const MetricsRow>;

constexpr size_t kLongestLabel = 100;
constexpr char kNoValue[] = "–";

// metrics.jsonl may have been edited, so no number is taken for granted.
bool IsCountable(double value) { return value >= 0 && value < 1e18; }

std::string CountText(double value) {
  return IsCountable(value) ? FormatCount(std::llround(value)) : kNoValue;
}

std::string ScoreText(double share) {
  return std::isfinite(share) ? absl::StrFormat("%.2f", 100 * share) : kNoValue;
}

std::string Cell(const std::string& html) { return absl::StrCat("<td>", html, "</td>"); }

std::string TextCell(const std::string& html) {
  return absl::StrCat(R"(<td class="text">)", html, "</td>");
}

std::string BarPart(const char* style, double share) {
  return absl::StrFormat(R"(<i class="%s" style="width:%.1f%%"></i>)", style,
                         100 * (share > 0 ? std::min(share, 1.0) : 0));
}

std::string BarCell(const std::string& parts) {
  return absl::StrCat(R"(<td class="bar"><div>)", parts, "</div></td>");
}

std::string Legend(const char* style, const char* name) {
  return absl::StrFormat(R"(<span class="key"><i class="%s"></i>%s</span>)", style, name);
}

std::string Table(const std::string& rows) {
  return absl::StrCat(R"(<div class="scroll"><table>)", "\n", rows, "</table></div>\n");
}

std::optional<size_t> PlaceOfBest(History history) {
  for (size_t place = history.size(); place-- > 0;) {
    if (history[place].best) return place;
  }
  return std::nullopt;
}

std::string StatusLine(const Overview& overview, History history) {
  if (history.empty()) return "<p>There has been no evaluation yet.</p>\n";
  const std::string evaluations = FormatCount(std::ssize(history), "evaluation", "evaluations");
  return overview.stopped_by.empty()
             ? absl::StrCat("<p>Not finished: this is the job after ", evaluations, ".</p>\n")
             : absl::StrCat("<p>Finished: stopped by ", HtmlText(overview.stopped_by), " after ",
                            evaluations, ".</p>\n");
}

std::string KeyFigures(const Overview& overview, History history) {
  if (history.empty()) return "";
  const MetricsRow& last = history.back();
  std::string html;
  const auto add = [&](const std::string& figure, const std::string& meaning) {
    absl::StrAppend(&html, "<div><b>", figure, "</b>", meaning, "</div>");
  };
  if (const std::optional<size_t> best = PlaceOfBest(history)) {
    add(ScoreText(history[*best].score), "best score");
  }
  add(FormatCount(last.batches), "batches");
  add(CountText(last.words), "words");
  add(CountText(overview.words_per_second), "words a second");
  add(IsCountable(last.seconds) ? FormatTime(last.seconds) : kNoValue, "time");
  return absl::StrCat(R"(<div class="figures">)", html, "</div>\n");
}

std::string Charts(History history) {
  const auto column = [&](double (*read)(const MetricsRow&)) {
    std::vector<double> values;
    for (const MetricsRow& row : history) values.push_back(read(row));
    return values;
  };
  using Row = const MetricsRow&;
  const std::vector<double> batches = column([](Row row) -> double { return row.batches; });
  const auto figure = [](const Chart& chart, const std::string& legend) {
    return absl::StrCat("<figure><figcaption>", chart.title, legend, "</figcaption>", ToSvg(chart),
                        "</figure>\n");
  };
  const Chart loss{.title = "Loss per 1,000 words",
                   .batches = batches,
                   .curves = {{"main", column([](Row row) { return row.loss_per_1000_words; })}},
                   .may_be_logarithmic = true};
  const Chart score{
      .title = "Dev",
      .batches = batches,
      .curves = {{"precision", column([](Row row) { return 100 * row.total.precision; })},
                 {"recall", column([](Row row) { return 100 * row.total.recall; })},
                 {"main", column([](Row row) { return 100 * row.score; })}},
      .from_zero = false,
      .marked = PlaceOfBest(history)};
  const Chart speed{.title = "Words a second",
                    .batches = batches,
                    .curves = {{"main", column([](Row row) { return row.words_per_second; })}}};
  std::string legend = Legend("main", "score");
  if (history.empty() || history.back().has_recognizer) {
    legend += Legend("precision", "precision") + Legend("recall", "recall");
  }
  const bool scored = history.empty() || PlaceOfBest(history) || !std::isnan(history.back().score);
  return absl::StrCat(R"(<div class="charts">)", "\n", figure(loss, ""),
                      scored ? figure(score, legend) : "", figure(speed, ""), "</div>\n");
}

std::string ScoreCells(const EntityScores& scores) {
  return Cell(ScoreText(scores.precision)) + Cell(ScoreText(scores.recall)) +
         Cell(ScoreText(scores.f_score)) + BarCell(BarPart("main", scores.f_score));
}

std::string LabelRows(const char* heading, std::vector<LabelScores> by_label) {
  std::string rows = absl::StrCat(R"(<tr><th class="text">)", heading,
                                  "</th><th>precision</th><th>recall</th><th>F</th><th></th></tr>");
  std::ranges::sort(by_label, {}, &LabelScores::label);
  for (const auto& [label, scores] : by_label) {
    absl::StrAppend(&rows, "\n<tr>", TextCell(HtmlText(label, kLongestLabel)), ScoreCells(scores),
                    "</tr>");
  }
  return rows + "\n";
}

std::string ScoreSections(History history) {
  if (history.empty()) return "";
  const std::optional<size_t> best = PlaceOfBest(history);
  const MetricsRow& row = best ? history[*best] : history.back();
  std::string html;
  const auto add = [&](const char* heading, const std::string& rows) {
    absl::StrAppend(&html, "<h2>", heading, "</h2>\n<p>Of ", best ? "model-best" : "model-last",
                    ", from batch ", FormatCount(row.batches), ", on the dev data.</p>\n",
                    Table(rows));
  };
  std::string others;
  for (const auto& [name, value] : row.other_scores) {
    absl::StrAppend(&others, "<tr>", TextCell(HtmlText(name, kLongestLabel)),
                    Cell(ScoreText(value)), BarCell(BarPart("main", value)), "</tr>\n");
  }
  if (!others.empty()) add("Scores", others);
  if (!row.by_label.empty()) {
    add("Scores by label", absl::StrCat(LabelRows("label", row.by_label), R"(<tr class="all">)",
                                        TextCell("all labels"), ScoreCells(row.total), "</tr>\n"));
  } else if (row.has_recognizer) {
    html += "<h2>Scores by label</h2>\n<p>No entity was expected or predicted.</p>\n";
  }
  if (!row.by_category.empty()) add("Scores by category", LabelRows("category", row.by_category));
  return html;
}

std::string TimeCells(const TimeSplit& split) {
  std::string cells = Cell(absl::StrFormat("%.1f", TotalSeconds(split)));
  std::string parts;
  for (const TimePart& part : kTimeParts) {
    cells += Cell(absl::StrFormat("%.1f%%", 100 * ShareOfTime(split, part)));
    parts += BarPart(part.name, ShareOfTime(split, part));
  }
  return cells + BarCell(parts);
}

std::string TimeSection(const JobTime& time) {
  if (time.workers.empty()) return "";
  std::string rows = R"(<tr><th class="text">worker</th><th>seconds</th>)";
  for (const TimePart& part : kTimeParts) {
    absl::StrAppend(&rows, "<th>", Legend(part.name, part.name), "</th>");
  }
  absl::StrAppend(&rows, "<th></th></tr>\n", R"(<tr class="all">)", TextCell("the job"),
                  TimeCells(time.split), "</tr>\n");
  for (const WorkerTime& worker : time.workers) {
    const WorkerInfo& info = worker.info;
    const std::string name = absl::StrCat("rank ", info.rank, ": ", info.device, " on ", info.host);
    absl::StrAppend(&rows, "<tr>", TextCell(HtmlText(name)), TimeCells(worker.since_joining),
                    "</tr>\n");
  }
  const std::string advice =
      time.advice.empty() ? ""
                          : absl::StrCat(R"(<p class="advice">)", HtmlText(time.advice), "</p>");
  return absl::StrCat("<h2>Where the time went</h2>\n",
                      "<p>Pauses are evaluations. A worker's time runs from when it joined.</p>\n",
                      advice, Table(rows));
}

std::string SettingsSection(const std::vector<ReportSetting>& settings) {
  std::string rows;
  for (const auto& [name, value] : settings) {
    absl::StrAppend(&rows, R"(<tr><th class="name">)", HtmlText(name), "</th>",
                    TextCell(HtmlText(value)), "</tr>\n");
  }
  return rows.empty() ? "" : "<h2>Settings</h2>\n" + Table(rows);
}

}  // namespace

std::string ToHtml(const Overview& overview, std::span<const MetricsRow> history) {
  constexpr char kHead[] = R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8"/>
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'"/>
<meta name="viewport" content="width=device-width, initial-scale=1"/>
)";
  const std::string title = "peertrain: " + HtmlText(overview.output);
  return absl::StrCat(kHead, "<title>", title, "</title>\n<style>", kReportStyle,
                      "</style>\n</head>\n<body>\n<h1>", title, "</h1>\n",
                      StatusLine(overview, history), KeyFigures(overview, history), Charts(history),
                      ScoreSections(history), TimeSection(overview.time),
                      SettingsSection(overview.settings), "</body>\n</html>\n");
}

}  // namespace peertrain::trainer
