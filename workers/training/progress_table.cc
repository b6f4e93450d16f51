#include "training/progress_table.h"

#include <algorithm>
#include <cstdio>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "training/console.h"
#include "training/process.h"

namespace peertrain::trainer {
namespace {

constexpr double kSecondsBetweenDrawings = 0.1;
constexpr int kMaxColumns = 75;

// Leaves the cursor at the line's start. The last column stays free, so that nothing wraps.
void DrawTransient(std::string line, int columns) {
  line.resize(columns - 1, ' ');
  std::printf("%s\r", line.c_str());
  std::fflush(stdout);
}

}  // namespace

std::vector<ProgressTable::ScoreColumn> ProgressTable::ColumnsFor(const ModelSpec& spec) {
  const auto has = [&](HeadKind kind) { return spec.Find(kind) != nullptr; };
  if (spec.heads.size() == 1 && has(HeadKind::kNer)) {
    return {{"P", "ents_p"}, {"R", "ents_r"}, {"F", "ents_f"}};
  }
  std::vector<ScoreColumn> columns;
  if (has(HeadKind::kTagger)) columns.push_back({"tag", "tag_acc"});
  if (has(HeadKind::kMorphologizer)) {
    columns.insert(columns.end(), {{"pos", "pos_acc"}, {"morph", "morph_acc"}});
  }
  if (has(HeadKind::kSenter)) columns.push_back({"sents", "sents_f"});
  if (has(HeadKind::kNer)) columns.push_back({"ents", "ents_f"});
  if (has(HeadKind::kTextcat) || has(HeadKind::kTextcatMultilabel)) {
    columns.push_back({"cats", "cats_score"});
  }
  if (columns.size() > 1) columns.push_back({"score", ""});
  return columns;
}

ProgressTable::ProgressTable(const ModelSpec& spec, int64_t first_batch,
                             std::optional<int64_t> total_batches, bool may_stop_early)
    : score_columns_(ColumnsFor(spec)),
      first_batch_(first_batch),
      total_batches_(total_batches),
      may_stop_early_(may_stop_early),
      columns_(std::min(TerminalColumns(), kMaxColumns)),
      start_(ProcessSeconds()) {
  PrintLine("");
  std::string scores;
  for (const ScoreColumn& column : score_columns_) scores += absl::StrFormat(" %5s", column.title);
  // With a rank before it, a row of three scores fits a terminal of 80 columns.
  PrintLine(absl::StrFormat("%5s %5s %7s %10s %7s%s %8s %6s", "time", "epoch", "batches", "words",
                            "loss", scores, "words/s", "used"));
}

std::string ProgressTable::Bar(int64_t batches_done, double seconds) const {
  if (!total_batches_) return absl::StrCat(FormatCount(batches_done), " batches, no limit set");
  const double done = static_cast<double>(batches_done) / *total_batches_;
  const std::string total = FormatCount(*total_batches_);
  std::string left;
  if (batches_done > first_batch_) {
    const double pace = seconds / (batches_done - first_batch_);
    left = absl::StrCat(may_stop_early_ ? "up to " : "",
                        FormatTime(pace * (*total_batches_ - batches_done) + 1), " left");
  }
  std::string text = absl::StrFormat("%3d%% %*s/%s  %-18s", static_cast<int>(100 * done),
                                     total.size(), FormatCount(batches_done), total, left);
  const int width = columns_ - std::ssize(text) - 4;
  if (width < 5) return text;
  const int filled = done * width;
  return absl::StrCat("[", std::string(filled, '#'), std::string(width - filled, '-'), "] ", text);
}

void ProgressTable::ShowProgress(int64_t batches_done) {
  if (columns_ == 0) return;
  const double now = ProcessSeconds();
  if (bar_shown_ && now < next_drawing_) return;
  next_drawing_ = now + kSecondsBetweenDrawings;
  bar_shown_ = true;
  DrawTransient(Bar(batches_done, now - start_), columns_);
}

void ProgressTable::EraseBar() {
  if (bar_shown_) DrawTransient("", columns_);
  bar_shown_ = false;
}

void ProgressTable::AddRow(const Evaluation& evaluation) {
  EraseBar();
  std::string scores;
  for (const ScoreColumn& column : score_columns_) {
    const double score = column.score.empty() ? evaluation.score.value_or(0)
                                              : evaluation.scores.ValueOf(column.score);
    scores += absl::StrFormat(" %5.1f", 100 * score);
  }
  const std::string used = FormatShare(evaluation.gradients.gradients_used, evaluation.batches);
  PrintLine(absl::StrFormat(
      "%5s %5d %7s %10s %7.1f%s %8s %6s%s", FormatTime(evaluation.seconds), evaluation.epoch,
      FormatCount(evaluation.batches), FormatCount(evaluation.words), evaluation.loss, scores,
      FormatCount(evaluation.words_per_second), used, evaluation.best ? " *" : ""));
}

}  // namespace peertrain::trainer
