#include "coordinator/facts.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>

#include "absl/strings/escaping.h"
#include "base/status.h"

namespace peertrain::server {
namespace {

using Facts = std::map<std::string, std::string>;

constexpr size_t kMostDifferencesShown = 5;
constexpr size_t kLongestValueShown = 200;

// Null when absent.
const std::string* Find(const Facts& facts, const std::string& name) {
  const auto found = facts.find(name);
  return found == facts.end() ? nullptr : &found->second;
}

size_t StartOfCharacter(const std::string& text, size_t at) {
  while (at > 0 && at < text.size() && (text[at] & 0xc0) == 0x80) --at;
  return at;
}

// A long value is cut to the part around its first difference from `other`.
std::string Show(const std::string* value, const std::string* other) {
  if (value == nullptr) return "absent";
  size_t begin = 0;
  if (other != nullptr && std::max(value->size(), other->size()) > kLongestValueShown) {
    const size_t same =
        std::mismatch(value->begin(), value->end(), other->begin(), other->end()).first -
        value->begin();
    begin = StartOfCharacter(*value, same - std::min(same, kLongestValueShown / 4));
  }
  const size_t end = StartOfCharacter(*value, std::min(value->size(), begin + kLongestValueShown));
  return absl::StrCat(begin > 0 ? "...\"" : "\"",
                      absl::Utf8SafeCEscape(value->substr(begin, end - begin)),
                      end < value->size() ? "\"..." : "\"");
}

absl::Status Difference(const Facts& first, const Facts& other, int other_rank) {
  std::set<std::string> names;
  for (const auto& fact : first) names.insert(fact.first);
  for (const auto& fact : other) names.insert(fact.first);

  std::string message = "the workers differ: give them all the same program, config and data";
  size_t differences = 0;
  for (const std::string& name : names) {
    const std::string* ours = Find(first, name);
    const std::string* theirs = Find(other, name);
    if (ours != nullptr && theirs != nullptr && *ours == *theirs) continue;
    if (++differences > kMostDifferencesShown) continue;
    absl::StrAppend(&message, "\n  ", absl::Utf8SafeCEscape(name), " is ", Show(ours, theirs),
                    " on rank 0 but ", Show(theirs, ours), " on rank ", other_rank);
  }
  if (differences > kMostDifferencesShown) {
    absl::StrAppend(&message, "\n  and ", differences - kMostDifferencesShown, " more");
  }
  return BadInput(message);
}

}  // namespace

absl::Status CompareFacts(const std::vector<Application>& applications) {
  for (const Application& other : applications) {
    const Facts& first = applications.front().facts;
    if (other.facts != first) return Difference(first, other.facts, other.member.rank);
  }
  return absl::OkStatus();
}

}  // namespace peertrain::server
