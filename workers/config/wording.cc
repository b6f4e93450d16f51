#include "config/wording.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace peertrain::trainer {
namespace {

constexpr size_t kExcerptBytes = 60;

// Counts insertions, deletions, replacements and swaps of neighbours.
size_t EditDistance(const std::string& a, const std::string& b) {
  std::vector<std::vector<size_t>> cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1,
                             cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost.back().back();
}

}  // namespace

std::string Excerpt(const std::string& text) {
  std::string excerpt = "`";
  for (const char byte : text) {
    const bool continues_character = (byte & 0xC0) == 0x80;
    if (excerpt.size() > kExcerptBytes + (continues_character ? 3 : 0)) return excerpt + "...`";
    if (byte == '\n') {
      excerpt += "\\n";
    } else if (absl::ascii_iscntrl(byte)) {
      absl::StrAppendFormat(&excerpt, "\\x%02x", byte);
    } else {
      excerpt += byte;
    }
  }
  return excerpt + "`";
}

std::string NearMiss(const std::string& name, const std::vector<std::string>& candidates) {
  std::string nearest;
  size_t least = name.size() < 6 ? 2 : name.size() < 10 ? 3 : 4;
  for (const std::string& candidate : candidates) {
    if (name.size() > candidate.size() + least) continue;
    const size_t distance =
        EditDistance(absl::AsciiStrToLower(name), absl::AsciiStrToLower(candidate));
    if (distance < least) {
      least = distance;
      nearest = candidate;
    }
  }
  return nearest;
}

std::string Suggest(const std::string& name, const std::vector<std::string>& candidates) {
  const std::string nearest = NearMiss(name, candidates);
  if (!nearest.empty()) return absl::StrCat("did you mean ", nearest, "?");
  if (candidates.empty()) return "remove it";
  return absl::StrCat(candidates.size() == 1 ? "use " : "use one of ",
                      absl::StrJoin(candidates, ", "));
}

}  // namespace peertrain::trainer
