#pragma once

#include <span>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "io/files.h"
#include "training/metrics_history.h"

namespace peertrain::trainer {

// The file in the output folder that holds the metrics for TensorBoard.
class EventFile {
 public:
  // Writes all of `history`, whose last row must be of this moment, and empties the earlier
  // writers' files. The name is new and sorts after theirs, or a running TensorBoard would miss it.
  static absl::StatusOr<EventFile> Replace(const std::string& folder,
                                           std::span<const MetricsRow> history,
                                           StagingFolder& staging);

  absl::Status Append(const MetricsRow& row);

 private:
  EventFile(std::string path, File file) : path_(std::move(path)), file_(std::move(file)) {}

  std::string path_;
  File file_;
};

}  // namespace peertrain::trainer
