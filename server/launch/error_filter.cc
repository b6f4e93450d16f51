#include "launch/error_filter.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"

namespace peertrain::server {
namespace {

constexpr size_t kMostBytesHeld = 64 << 10;
constexpr size_t kMostErrorsRemembered = 256;

bool StartsError(const std::string& line) { return line.starts_with("error: "); }
bool IsIndented(const std::string& line) { return line.starts_with(' ') || line.starts_with('\t'); }

}  // namespace

void ErrorFilter::Add(int rank, std::string line, Time now) {
  Held& held = held_[rank];
  if (held.lines.empty()) {
    if (!StartsError(line)) return show_(rank, line);
    held.has_error = true;
    held.since = now;
  }
  held.bytes += line.size() + 1;
  held.lines.push_back(std::move(line));
  if (held.bytes > kMostBytesHeld) Release(rank, /*with_errors=*/true);
}

void ErrorFilter::Release(int rank, bool with_errors) {
  const std::vector<std::string> lines = std::exchange(held_[rank].lines, {});
  held_[rank].bytes = 0;
  for (auto line = lines.begin(); line != lines.end();) {
    const bool error = StartsError(*line);
    const auto end = error ? std::find_if_not(line + 1, lines.end(), IsIndented) : line + 1;
    const bool shown = !error || (with_errors && IsNews(rank, absl::StrJoin(line, end, "\n")));
    for (; line != end; ++line) {
      if (shown) show_(rank, *line);
    }
  }
}

void ErrorFilter::ReleaseHeldSince(Time time) {
  for (int rank = 0; rank < held_.size(); ++rank) {
    if (held_[rank].since <= time) Release(rank, /*with_errors=*/true);
  }
}

void ErrorFilter::StartAnew(int rank) {
  Release(rank, /*with_errors=*/true);
  held_[rank].has_error = false;
}

std::optional<ErrorFilter::Time> ErrorFilter::oldest() const {
  std::optional<Time> oldest;
  for (const Held& held : held_) {
    if (!held.lines.empty() && (!oldest || held.since < *oldest)) oldest = held.since;
  }
  return oldest;
}

bool ErrorFilter::IsNews(int rank, const std::string& error) {
  if (shown_.size() >= kMostErrorsRemembered && !shown_.contains(error)) shown_.clear();
  return shown_.try_emplace(error, rank).first->second == rank;
}

}  // namespace peertrain::server
