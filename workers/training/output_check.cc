#include "training/output_check.h"

#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

#include "base/lock_file.h"
#include "base/status.h"

namespace peertrain::trainer {
namespace {

namespace fs = std::filesystem;

absl::Status Unwritable(const std::string& path, const std::string& cause) {
  return BadInput("cannot write the output ", path, ": ", cause,
                  ". Give --output a folder that you can write to");
}

absl::Status CheckWritable(const fs::path& output) {
  std::error_code error;
  fs::path nearest = fs::absolute(output, error);
  while (nearest.has_relative_path() && !fs::exists(fs::symlink_status(nearest, error))) {
    nearest = nearest.parent_path();
  }
  if (!fs::is_directory(nearest, error)) {
    return Unwritable(output, nearest.string() + " is not a folder");
  }
  if (access(nearest.c_str(), W_OK | X_OK) != 0) return Unwritable(output, std::strerror(errno));
  for (const fs::path& path : {output / kBestModel, output / kLastModel, output / kBestTransformer,
                               fs::path(CheckpointFolder(output))}) {
    if (fs::exists(path, error) && !fs::is_directory(path, error)) {
      return Unwritable(path, "a file is in the folder's place");
    }
  }
  for (const fs::path& path :
       {output / kMetricsFile, output / kSummaryFile, output / kReportFile}) {
    if (fs::exists(path, error) && !fs::is_regular_file(path, error)) {
      return Unwritable(path, "it is not a regular file");
    }
  }
  return absl::OkStatus();
}

// The name of one, or null.
const char* FindResult(const fs::path& output) {
  std::error_code error;
  for (const char* name :
       {kBestModel, kLastModel, kBestTransformer, kLastWeights, kSummaryFile, kReportFile}) {
    if (fs::exists(output / name, error)) return name;
  }
  return fs::file_size(output / kMetricsFile, error) > 0 && !error ? kMetricsFile : nullptr;
}

bool HoldsCheckpoints(const std::string& output) {
  std::error_code error;
  for (fs::directory_iterator entry(CheckpointFolder(output), error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (name.starts_with("peertrain-") && name.ends_with(".ckpt")) return true;
  }
  return false;
}

}  // namespace

std::string CheckpointFolder(const std::string& output) { return fs::path(output) / "checkpoint"; }

absl::Status CheckSparesSources(const std::string& output, const PipelineLayout& layout) {
  std::error_code ignored;
  for (const Component& component : layout.components) {
    for (const char* model : {kBestModel, kLastModel}) {
      if (!fs::equivalent(fs::path(output) / model, component.origin.dir, ignored)) continue;
      return BadInput("the job goes on from ", component.origin.dir,
                      ", and would save over it: give --output another folder");
    }
  }
  const TransformerSpec* transformer = layout.spec.transformer();
  if (transformer != nullptr &&
      fs::equivalent(fs::path(output) / kBestTransformer, transformer->name, ignored)) {
    return BadInput("the job starts from ", transformer->name,
                    ", and would save over it: give --output another folder");
  }
  return absl::OkStatus();
}

absl::Status CheckOutput(const std::string& output, Recovery::Start start) {
  RETURN_IF_ERROR(CheckWritable(output));
  const char* result = FindResult(output);
  const bool resumable = HoldsCheckpoints(output);
  // In these cases it is Worker::Join that refuses a second live job.
  if (start == Recovery::Start::kOverwrite ||
      (resumable ? start == Recovery::Start::kResume : result == nullptr)) {
    return absl::OkStatus();
  }
  if (HeldByLiveJob(CheckpointFolder(output))) {
    return BadInput("another job is running in ", output,
                    ": wait for it to end, or give --output another folder");
  }
  if (resumable) {
    return BadInput(output,
                    " holds an earlier run: give --resume to go on with it, --overwrite to "
                    "replace it, or --output another folder");
  }
  return BadInput(output, " holds the ", result,
                  " of an earlier run, and no checkpoint for --resume: give --overwrite to "
                  "replace the run, or --output another folder");
}

}  // namespace peertrain::trainer
