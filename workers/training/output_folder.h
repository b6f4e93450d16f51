#pragma once

#include <future>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "io/files.h"
#include "spacy_io/pipeline.h"

namespace peertrain::trainer {

// The folder given by --output, held by one job at a time.
class OutputFolder {
 public:
  // Creates the folder and checks that it can be written. Earlier results stay until the first
  // Save, so that a job which fails early leaves them whole.
  static absl::StatusOr<std::unique_ptr<OutputFolder>> Open(const std::string& path);
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;

  bool HoldsEarlierJob() const;

  // Writes model-last, model-best if `best`, and then the line of metrics.jsonl. It does so on
  // another thread, so that no worker waits for the disk; a failure comes from the next call.
  absl::Status Save(Pipeline pipeline, bool best, std::string metrics_line);
  absl::Status FinishSaving();

  absl::Status WriteSummary(const std::string& json);

 private:
  explicit OutputFolder(std::string path) : path_(std::move(path)) {}

  absl::Status ClearEarlierRecords();
  absl::Status Write(const Pipeline& pipeline, bool best, const std::string& metrics_line);

  std::string path_;
  // It also carries the lock.
  File metrics_;
  bool has_saved_ = false;
  // Last, so that its destructor waits for the thread while the rest still exists.
  std::future<absl::Status> saving_;
};

}  // namespace peertrain::trainer
