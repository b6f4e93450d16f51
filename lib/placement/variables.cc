#include "placement/variables.h"

#include <cmath>
#include <cstdlib>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/status.h"

namespace peertrain {
namespace {

std::optional<std::string> TextOf(const SettingSource& source) {
  return source.value ? source.value : Variable(source.variable);
}

template <typename... Parts>
absl::Status Malformed(const SettingSource& source, const Parts&... wanted) {
  return BadInput(source.value ? source.flag : source.variable, " is \"",
                  absl::Utf8SafeCEscape(TextOf(source).value_or("")),
                  source.value ? "\": give " : "\": set it to ", wanted...);
}

}  // namespace

std::optional<std::string> Variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

absl::StatusOr<int> NumberVariable(const char* name, int low, int high, int when_unset) {
  const std::optional<std::string> text = Variable(name);
  if (!text) return when_unset;
  int number = 0;
  if (absl::SimpleAtoi(*text, &number) && number >= low && number <= high) return number;
  return Malformed({name}, "a whole number from ", low, " to ", high);
}

absl::StatusOr<bool> SwitchVariable(const char* name, bool when_unset) {
  const std::optional<std::string> text = Variable(name);
  if (!text) return when_unset;
  if (text == "0" || text == "1") return text == "1";
  return Malformed({name}, "0 or 1");
}

absl::StatusOr<std::optional<std::chrono::milliseconds>> ReadSeconds(const SettingSource& source) {
  constexpr double kLeastSeconds = 0.1, kMostSeconds = 86'400;
  const std::optional<std::string> text = TextOf(source);
  if (!text) return std::nullopt;
  double seconds = 0;
  if (absl::SimpleAtod(*text, &seconds) && seconds >= kLeastSeconds && seconds <= kMostSeconds) {
    return std::chrono::milliseconds(std::llround(seconds * 1000));
  }
  return Malformed(source, "a number of seconds from ", kLeastSeconds, " to ", kMostSeconds);
}

absl::StatusOr<PortRange> ReadPortRange(const SettingSource& source) {
  const std::optional<std::string> text = TextOf(source);
  PortRange ports;
  if (!text) return ports;
  const std::pair<std::string, std::string> ends = absl::StrSplit(*text, absl::MaxSplits('-', 1));
  if (absl::SimpleAtoi(ends.first, &ports.first) && absl::SimpleAtoi(ends.second, &ports.last) &&
      ports.first >= 1 && ports.first <= ports.last && ports.last <= 65535) {
    return ports;
  }
  return Malformed(source, "the first and last port, such as 7000-7100");
}

}  // namespace peertrain
