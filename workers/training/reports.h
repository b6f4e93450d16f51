// What a job tells of itself, on the screen and in its output folder.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "corpus/scores.h"
#include "peertrain/job.h"
#include "training/job_time.h"
#include "training/memory_plan.h"
#include "training/mode_options.h"

namespace peertrain::trainer {

// A row of the table, and a line of metrics.jsonl.
struct Evaluation {
  double seconds = 0;
  int64_t epoch = 0;
  int64_t batches = 0;
  int64_t words = 0;
  // These two cover the batches since the last evaluation.
  double loss = 0;
  double words_per_second = 0;
  // Since the start.
  JobStats gradients;
  // Pretraining has none of these three.
  Scores scores;
  std::optional<double> score;
  bool best = false;
};

struct WorkerSummary {
  WorkerInfo info;
  int64_t batches = 0;
  int64_t payload_bytes_sent = 0;
  double peak_rss_mb = 0;
  TimeSplit time_split;
};

// summary.json
struct Summary {
  // The key that ended the job: "max_steps", "max_epochs" or "patience".
  std::string stopped_by;
  double best_score = 0;
  // Negative after pretraining, which has no score.
  int64_t best_batches = 0;
  int64_t batches = 0;
  int batches_per_update = 0;
  ModeOptions exchange;
  std::string precision;
  // 0 for no limit.
  int64_t micro_batch = 0;
  std::optional<MemoryPlan> memory_plan;
  int64_t words = 0;
  JobStats gradients;
  int64_t evaluations = 0;
  int64_t rollbacks = 0;
  double seconds = 0;
  double first_batch_seconds = 0;
  double train_seconds = 0;
  double evaluation_seconds = 0;
  TimeSplit time_split;
  std::string advice;
  std::string params_sha256;
  std::vector<WorkerSummary> workers;
};

// One line.
std::string ToJson(const Evaluation& evaluation, const ModeOptions& exchange);
std::string ToJson(const Summary& summary);
// The whole lines of a metrics.jsonl whose evaluations came after at most `batches`.
std::string MetricsUpTo(const std::string& lines, int64_t batches);
// For `peertrain evaluate`: spaCy's scores, and its `speed` in words a second.
std::string ScoresFileJson(const Scores& scores, double speed);

}  // namespace peertrain::trainer
