#include "training/job_summary.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "training/console.h"
#include "training/output_check.h"
#include "training/process.h"

namespace peertrain::trainer {
namespace {

absl::Status GatherWorkers(Worker& worker, const JobTime& time, Summary& summary) {
  enum Figure { kBatches, kPayloadBytes, kPeakMegabytes, kRollbacks, kFigures };
  // Each worker fills in its own row.
  std::vector<double> figures(kFigures * worker.workers().size());
  const TensorView<double> by_rank(figures.data(), std::ssize(worker.workers()), kFigures);
  const std::span<double> own = by_rank.row(worker.rank());
  own[kBatches] = worker.worker_stats().batches;
  own[kPayloadBytes] = worker.worker_stats().payload_bytes_sent;
  own[kPeakMegabytes] = PeakResidentMegabytes();
  own[kRollbacks] = summary.rollbacks;
  RETURN_IF_ERROR(worker.Sum(figures));
  for (const WorkerInfo& info : worker.workers()) {
    const std::span<double> row = by_rank.row(info.rank);
    summary.workers.push_back({.info = info,
                               .batches = static_cast<int64_t>(row[kBatches]),
                               .payload_bytes_sent = static_cast<int64_t>(row[kPayloadBytes]),
                               .peak_rss_mb = row[kPeakMegabytes],
                               .time_split = time.workers[info.rank].since_joining});
    // A late worker knows only of those before the snapshot that it came to.
    summary.rollbacks = std::max(summary.rollbacks, static_cast<int64_t>(row[kRollbacks]));
  }
  return absl::OkStatus();
}

std::string DescribeShares(const TimeSplit& split) {
  std::vector<std::string> shares;
  for (const TimePart& part : kTimeParts) {
    shares.push_back(absl::StrFormat("%s %.0f%%", part.name, 100 * ShareOfTime(split, part)));
  }
  return absl::StrJoin(shares, ", ");
}

}  // namespace

absl::StatusOr<Summary> Summarize(const TrainingParts& parts, Pause& pause, const JobTime& time,
                                  std::string stopped_by) {
  const JobState& state = parts.record.state();
  Summary summary{.stopped_by = std::move(stopped_by),
                  .best_score = state.best.score,
                  .best_batches = state.best.batches,
                  .batches = state.batches,
                  .batches_per_update = parts.worker.batches_per_update(),
                  .exchange = parts.options.exchange,
                  .precision = NameOf(parts.options.compute.precision),
                  .micro_batch = parts.pass_sizes.limit,
                  .memory_plan = parts.memory_plan,
                  .words = state.words,
                  .gradients = pause.stats(),
                  .evaluations = state.evaluations,
                  .rollbacks = state.rollbacks,
                  .first_batch_seconds = state.first_batch_at,
                  .train_seconds = state.train_seconds,
                  .evaluation_seconds = state.evaluation_seconds,
                  .time_split = time.split,
                  .advice = time.advice};
  RETURN_IF_ERROR(GatherWorkers(parts.worker, time, summary));
  if (parts.worker.rank() != 0) return summary;

  OutputFolder* output = parts.record.output();
  if (output != nullptr) {
    ASSIGN_OR_RETURN(summary.params_sha256, pause.ParamsSha256());
    RETURN_IF_ERROR(output->FinishSaving());
  }
  summary.workers[0].peak_rss_mb = PeakResidentMegabytes();  // With the last save.
  summary.seconds = parts.record.Seconds();
  if (output != nullptr) RETURN_IF_ERROR(output->WriteSummary(ToJson(summary)));
  return summary;
}

void PrintSummary(const Summary& summary, const std::string& output) {
  const JobStats& stats = summary.gradients;
  if (stats.gradients_nonfinite > 0) {
    PrintWarning(absl::StrCat(FormatCount(stats.gradients_nonfinite, "batch was", "batches were"),
                              " skipped as not finite"));
  }
  const bool scored = summary.best_batches >= 0;
  PrintLine(absl::StrCat(
      "\nStopped by ", summary.stopped_by, " after ", FormatTime(summary.seconds), ".",
      scored ? absl::StrFormat(" The best score was %.2f, at batch %s.", 100 * summary.best_score,
                               FormatCount(summary.best_batches))
             : ""));
  if (summary.exchange.mode == Mode::kAsync) {
    PrintLine(absl::StrFormat("%s of the gradients were used, and %s dropped as too stale.",
                              FormatShare(stats.gradients_used, stats.batches),
                              FormatCount(stats.gradients_dropped, "was", "were")));
  }
  PrintLine("Time: " + DescribeShares(summary.time_split));
  if (!summary.advice.empty()) PrintLine(summary.advice);
  if (!output.empty())
    PrintLine(absl::StrCat("Saved in ", output, "/", scored ? kBestModel : kLastWeights));
}

}  // namespace peertrain::trainer
