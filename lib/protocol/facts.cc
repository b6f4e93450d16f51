#include "protocol/facts.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace peertrain {
namespace {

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

}  // namespace

std::string Differences(const PlacedFacts& first, const PlacedFacts& other,
                        const std::set<std::string>& ignored) {
  if (first.facts == other.facts) return "";
  std::set<std::string> names;
  for (const auto& fact : first.facts) names.insert(fact.first);
  for (const auto& fact : other.facts) names.insert(fact.first);

  std::string lines;
  size_t differences = 0;
  for (const std::string& name : names) {
    const std::string* ours = Find(first.facts, name);
    const std::string* theirs = Find(other.facts, name);
    if (ignored.contains(name) || (ours != nullptr && theirs != nullptr && *ours == *theirs))
      continue;
    if (++differences > kMostDifferencesShown) continue;
    const std::string shown_name = absl::StrReplaceAll(absl::Utf8SafeCEscape(name), {{"\\'", "'"}});
    absl::StrAppend(&lines, "\n  ", shown_name, " is ", Show(ours, theirs), " ", first.place,
                    " but ", Show(theirs, ours), " ", other.place);
  }
  if (differences > kMostDifferencesShown) {
    absl::StrAppend(&lines, "\n  and ", differences - kMostDifferencesShown, " more");
  }
  return lines;
}

}  // namespace peertrain
