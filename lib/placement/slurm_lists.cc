#include "placement/slurm_lists.h"

#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "peertrain/placement.h"

namespace peertrain {
namespace {

// Each stem with each number of "08-10,12".
std::vector<std::string> NumberStems(const std::vector<std::string>& stems,
                                     const std::string& ranges) {
  std::vector<std::string> names;
  for (const std::string& stem : stems) {
    for (const absl::string_view range : absl::StrSplit(ranges, ',')) {
      const std::pair<std::string, std::string> ends = absl::StrSplit(range, '-');
      int first = 0, last = 0;
      if (!absl::SimpleAtoi(ends.first, &first) ||
          !absl::SimpleAtoi(ends.second.empty() ? ends.first : ends.second, &last) ||
          last < first || last - first >= kMaxWorkers - std::ssize(names)) {
        return {};
      }
      const auto digits = static_cast<int>(ends.first.size());
      for (int step = 0; step <= last - first; ++step) {
        names.push_back(absl::StrFormat("%s%0*d", stem, digits, first + step));
      }
    }
  }
  return names;
}

}  // namespace

std::vector<int> ExpandSlurmCounts(std::string_view text) {
  std::vector<int> counts;
  for (const absl::string_view run : absl::StrSplit(std::string(text), ',')) {
    const std::pair<absl::string_view, absl::string_view> parts = absl::StrSplit(run, "(x");
    int count = 0, times = 1;
    if (!absl::SimpleAtoi(parts.first, &count) || count < 1 || count > kMaxWorkers ||
        (!parts.second.empty() &&
         !absl::SimpleAtoi(absl::StripSuffix(parts.second, ")"), &times)) ||
        times < 1 || times > kMaxWorkers) {
      return {};
    }
    counts.insert(counts.end(), times, count);
  }
  return counts;
}

std::vector<std::string> ExpandSlurmHosts(std::string_view text) {
  std::vector<std::string> hosts, names = {""};
  for (size_t at = 0; at <= text.size(); ++at) {
    if (at == text.size() || text[at] == ',') {
      if (names.empty() || names.front().empty()) return {};
      hosts.insert(hosts.end(), names.begin(), names.end());
      names = {""};
    } else if (text[at] == '[') {
      const size_t end = text.find(']', at);
      if (end == std::string_view::npos) return {};
      names = NumberStems(names, std::string(text.substr(at + 1, end - at - 1)));
      at = end;
    } else {
      for (std::string& name : names) name += text[at];
    }
  }
  return hosts;
}

}  // namespace peertrain
