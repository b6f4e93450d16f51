#include "training/event_file.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <map>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "base/staging_folder.h"
#include "base/status.h"
#include "training/event_records.h"

namespace peertrain::trainer {
namespace {

constexpr char kEventsPrefix[] = "events.out.tfevents.";
constexpr char kEventsSuffix[] = ".peertrain";
constexpr size_t kMostEmptyFiles = 4;

double CalendarSeconds() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

// By the time in their names. Other programs' event files are not among them.
std::map<uint64_t, std::filesystem::path> FindEventFiles(const std::string& folder) {
  std::map<uint64_t, std::filesystem::path> files;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    absl::string_view digits = name;
    uint64_t time = 0;
    if (absl::ConsumePrefix(&digits, kEventsPrefix) &&
        absl::ConsumeSuffix(&digits, kEventsSuffix) && absl::SimpleAtoi(digits, &time)) {
      files[time] = entry->path();
    }
  }
  return files;
}

// TensorBoard's Python reader never gets past a file that was deleted while it was at it.
absl::Status Retire(const std::filesystem::path& path, size_t newer, StagingFolder& staging) {
  if (newer < kMostEmptyFiles) {
    std::error_code ignored;
    if (std::filesystem::is_empty(path, ignored)) return absl::OkStatus();
    return ReplaceFile(path, "", staging).status();
  }
  absl::Status deleted = staging.Delete(path);
  if (deleted.ok()) return deleted;
  return absl::InternalError(
      absl::StrCat("cannot delete ", path.string(), ": ", deleted.message()));
}

}  // namespace

absl::StatusOr<EventFile> EventFile::Replace(const std::string& folder,
                                             std::span<const MetricsRow> history,
                                             StagingFolder& staging) {
  // Rows have only the job's clock, so the time between a stop and --resume is left out.
  const double now = CalendarSeconds();
  const auto time_of = [&](double seconds) {
    const double age = history.back().seconds - seconds;
    return std::isfinite(age) ? now - age : now;
  };
  std::string bytes = OpeningEvents(time_of(0));
  for (const MetricsRow& row : history) bytes += ScalarsEvent(row, time_of(row.seconds));

  const auto earlier = FindEventFiles(folder);
  const uint64_t time =
      std::max(static_cast<uint64_t>(now), earlier.empty() ? 0 : earlier.rbegin()->first + 1);
  const std::string path = std::filesystem::path(folder) /
                           absl::StrFormat("%s%010d%s", kEventsPrefix, time, kEventsSuffix);
  ASSIGN_OR_RETURN(File file, ReplaceFile(path, bytes, staging));
  size_t newer = earlier.size();
  for (const auto& [ignored, old] : earlier) RETURN_IF_ERROR(Retire(old, --newer, staging));
  return EventFile(path, std::move(file));
}

absl::Status EventFile::Append(const MetricsRow& row) {
  return AppendWhole(file_, path_, ScalarsEvent(row, CalendarSeconds()));
}

}  // namespace peertrain::trainer
