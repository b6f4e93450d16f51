#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "schema/model_spec.h"
#include "training/reports.h"

namespace peertrain::trainer {

// The table of evaluations on stdout and, on a terminal, a progress bar under it.
class ProgressTable {
 public:
  // Prints the header. With `may_stop_early`, the time left is an upper bound.
  ProgressTable(const ModelSpec& spec, int64_t first_batch, std::optional<int64_t> total_batches,
                bool may_stop_early);
  ~ProgressTable() { EraseBar(); }

  // Cheap enough for every batch: it draws only a few times a second.
  void ShowProgress(int64_t batches_done);
  void AddRow(const Evaluation& evaluation);
  // Call it before printing anything else.
  void EraseBar();

 private:
  struct ScoreColumn {
    const char* title;
    // Empty for the weighted score.
    std::string score;
  };

  static std::vector<ScoreColumn> ColumnsFor(const ModelSpec& spec);
  std::string Bar(int64_t batches_done, double seconds) const;

  std::vector<ScoreColumn> score_columns_;
  int64_t first_batch_;
  std::optional<int64_t> total_batches_;
  bool may_stop_early_;
  int columns_;
  double start_;
  double next_drawing_ = 0;
  bool bar_shown_ = false;
};

}  // namespace peertrain::trainer
