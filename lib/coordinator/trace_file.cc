#include "coordinator/trace_file.h"

#include <cerrno>
#include <cstring>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "base/status.h"

namespace peertrain::server {
namespace {

std::string AsJsonText(const std::string& text) {
  std::string escaped;
  for (const unsigned char each : text) {
    const bool plain = absl::ascii_isprint(each) && each != '"' && each != '\\';
    escaped += plain ? std::string(1, static_cast<char>(each)) : absl::StrFormat("\\u%04x", each);
  }
  return escaped;
}

std::string NameEvent(const char* kind, int process, int thread, const std::string& name) {
  return absl::StrFormat(R"({"ph":"M","name":"%s_name","pid":%d,"tid":%d,"args":{"name":"%s"}})",
                         kind, process, thread, AsJsonText(name));
}

bool HoldsSomethingElse(const std::string& path) {
  constexpr std::string_view kStart = "[\n{\"ph\":";
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return false;
  std::string start(kStart.size(), '\0');
  start.resize(std::ifstream(path).read(start.data(), std::ssize(start)).gcount());
  return !start.empty() && start != kStart;
}

}  // namespace

absl::StatusOr<std::unique_ptr<TraceFile>> TraceFile::Create(const std::string& path) {
  const std::string refusal = "cannot write the trace " + absl::Utf8SafeCEscape(path) + ": ";
  if (HoldsSomethingElse(path)) {
    return BadInput(refusal, "that file holds something else; give --trace a file of its own");
  }
  // It may be the job's output folder, which is made later.
  std::error_code ignored;
  std::filesystem::create_directory(std::filesystem::path(path).parent_path(), ignored);
  std::unique_ptr<TraceFile> trace(new TraceFile(path));
  if (trace->file_) return trace;
  return BadInput(refusal, std::strerror(errno));
}

TraceFile::~TraceFile() {
  if (!numbers_.empty()) file_ << "\n]\n";
}

absl::Status TraceFile::Add(const Member& member, const std::vector<TraceSpan>& spans) {
  if (ended_) return absl::OkStatus();
  const auto [entry, is_new] = numbers_.emplace(member.process, numbers_.size() + 1);
  const int process = entry->second;
  // The optimizer runs on whichever thread completes an update, so it has a track of its own.
  const int worker = 2 * process, optimizer = worker + 1;
  if (is_new) {
    // Only now, so that a job that is refused leaves the last one's trace alone.
    std::error_code ignored;
    if (process == 1) std::filesystem::resize_file(path_, 0, ignored);
    const std::string name = absl::StrCat("rank ", member.rank, " on ", member.host);
    file_ << (process == 1 ? "[\n" : ",\n") << NameEvent("process", process, worker, name) << ",\n"
          << NameEvent("thread", process, worker, "worker") << ",\n"
          << NameEvent("thread", process, optimizer, "optimizer");
  }
  for (const TraceSpan& span : spans) {
    file_ << absl::StrFormat(
        ",\n"
        R"({"ph":"X","name":"%s","pid":%d,"tid":%d,"ts":%d,"dur":%d%s})",
        kPhases[static_cast<int>(span.phase)].name, process,
        span.phase == Phase::kOptimizer ? optimizer : worker, span.start, span.length,
        span.batch < 0 ? "" : absl::StrCat(R"(,"args":{"batch":)", span.batch, "}"));
  }
  spans_ += std::ssize(spans);
  ended_ = !file_.flush() || spans_ >= kMostSpans;
  if (!ended_) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("the trace ", absl::Utf8SafeCEscape(path_),
                   " ends here: ", file_ ? "a viewer could not load more" : std::strerror(errno)));
}

}  // namespace peertrain::server
