#pragma once

#include <cstdint>
#include <future>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "io/files.h"
#include "spacy_io/pipeline.h"
#include "training/event_file.h"
#include "training/html_report.h"
#include "training/metrics_history.h"

namespace peertrain::trainer {

struct SavedWeights {
  Pipeline pipeline;
  bool best = false;
  // If set, only its encoder and its config are saved, as pretraining's of this epoch.
  std::optional<int64_t> pretraining_epoch;
};

// Writes all of the output folder but its checkpoints, while this worker is rank 0.
//
// A worker that was frozen may still believe that it is. So in each pause it calls Claim, then
// makes a collective call, which fails for such a worker, and only then calls Save. The first Save
// fences off the writers that Claim found, none of which can be a later one.
class OutputFolder {
 public:
  explicit OutputFolder(std::string path);
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;
  ~OutputFolder();

  // `evaluated_at` is the batches of the evaluation before this pause's, or 0. The first Save drops
  // summary.json and all later metrics; until then, earlier results stay whole.
  absl::Status Claim(int64_t evaluated_at);

  // Writes the weights, the line of metrics.jsonl, and then the events and the
  // report. It does so on another thread, so that no worker waits for the disk; a failure comes
  // from the next call.
  absl::Status Save(SavedWeights saved, std::string metrics_line, Overview overview);
  // Waits until all is synced.
  absl::Status FinishSaving();
  absl::Status WriteSummary(const std::string& json);

  // To be fenced off is no failure while a rollback may explain it. This returns it, for when the
  // job has ended without one.
  absl::Status CheckKept() const;
  // At a rollback: waits for the save in flight, which no longer counts, and gives up the claim.
  void Release();

 private:
  absl::Status TakeOver();
  absl::Status Write(const SavedWeights& saved, const std::string& metrics_line,
                     const Overview& overview);
  absl::Status WriteModels(const SavedWeights& saved);
  absl::Status WritePretrained(const Pipeline& pipeline, int64_t epoch);
  absl::Status WriteEvents();
  absl::Status UnlessFencedOff(const absl::Status& status);
  absl::Status Lost() const;

  std::string path_;
  std::unique_ptr<StagingFolder> staging_;
  int64_t kept_batches_ = 0;
  // Null until the folder is taken over.
  File metrics_;
  // The pipelines that were written since then.
  std::set<std::string> written_;
  std::vector<MetricsRow> history_;
  std::optional<EventFile> events_;
  bool fenced_off_before_claim_ = false;
  bool save_was_fenced_off_ = false;
  std::future<absl::Status> saving_;
};

}  // namespace peertrain::trainer
