#include "training/output_folder.h"

#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <utility>

#include "base/status.h"

namespace peertrain::trainer {
namespace {

namespace fs = std::filesystem;

constexpr char kBest[] = "/model-best";
constexpr char kLast[] = "/model-last";
constexpr char kMetrics[] = "/metrics.jsonl";
constexpr char kSummary[] = "/summary.json";

absl::Status Unwritable(const std::string& path, const std::string& cause) {
  return BadInput("cannot write the output ", path, ": ", cause,
                  ". Give --output a folder that you can write to");
}

absl::Status WriteError(const std::string& path) {
  return absl::InternalError(absl::StrCat("cannot write ", path, ": ", std::strerror(errno)));
}

}  // namespace

absl::StatusOr<std::unique_ptr<OutputFolder>> OutputFolder::Open(const std::string& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) return Unwritable(path, error.message());
  if (access(path.c_str(), W_OK | X_OK) != 0) return Unwritable(path, std::strerror(errno));
  for (const char* model : {kBest, kLast}) {
    if (fs::exists(path + model, error) && !fs::is_directory(path + model, error)) {
      return Unwritable(path + model, "a file is in the folder's place");
    }
  }
  if (fs::is_directory(path + kSummary, error)) {
    return Unwritable(path + kSummary, "a folder is in the file's place");
  }

  std::unique_ptr<OutputFolder> folder(new OutputFolder(path));
  folder->metrics_.reset(std::fopen((path + kMetrics).c_str(), "ae"));
  if (!folder->metrics_) return Unwritable(path + kMetrics, std::strerror(errno));
  // A file system without locks gives another error, and is used as it is.
  if (flock(fileno(folder->metrics_.get()), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    return BadInput("another job is writing to ", path, ": give --output another folder");
  }
  return folder;
}

bool OutputFolder::HoldsEarlierJob() const {
  std::error_code ignored;
  return fs::exists(path_ + kBest, ignored) || fs::exists(path_ + kLast, ignored);
}

absl::Status OutputFolder::ClearEarlierRecords() {
  if (ftruncate(fileno(metrics_.get()), 0) != 0) return WriteError(path_ + kMetrics);
  if (unlink((path_ + kSummary).c_str()) != 0 && errno != ENOENT) {
    return WriteError(path_ + kSummary);
  }
  return absl::OkStatus();
}

absl::Status OutputFolder::Write(const Pipeline& pipeline, bool best,
                                 const std::string& metrics_line) {
  if (!std::exchange(has_saved_, true)) RETURN_IF_ERROR(ClearEarlierRecords());
  if (best) RETURN_IF_ERROR(WritePipeline(path_ + kBest, pipeline));
  RETURN_IF_ERROR(WritePipeline(path_ + kLast, pipeline));
  if (std::fputs(metrics_line.c_str(), metrics_.get()) < 0 || std::fflush(metrics_.get()) != 0) {
    return WriteError(path_ + kMetrics);
  }
  return absl::OkStatus();
}

absl::Status OutputFolder::Save(Pipeline pipeline, bool best, std::string metrics_line) {
  RETURN_IF_ERROR(FinishSaving());
  saving_ = std::async(std::launch::async, &OutputFolder::Write, this, std::move(pipeline), best,
                       std::move(metrics_line));
  return absl::OkStatus();
}

absl::Status OutputFolder::FinishSaving() {
  return saving_.valid() ? saving_.get() : absl::OkStatus();
}

absl::Status OutputFolder::WriteSummary(const std::string& json) {
  return WriteFileAtomically(path_ + kSummary, json);
}

}  // namespace peertrain::trainer
