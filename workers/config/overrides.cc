#include "config/overrides.h"

#include "absl/strings/match.h"
#include "base/status.h"

namespace peertrain::trainer {

absl::StatusOr<std::vector<Override>> TakeOverrides(std::vector<std::string>& arguments) {
  std::vector<Override> overrides;
  std::vector<std::string> others;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string& argument = arguments[i];
    const size_t sign = argument.find('=');
    const std::string flag = argument.substr(0, sign);
    if (!absl::StartsWith(flag, "--") || !absl::StrContains(flag, ".")) {
      others.push_back(argument);
      continue;
    }
    if (flag[2] == '.' || flag.back() == '.' || absl::StrContains(flag, "..")) {
      return BadInput(flag, " names no config key: write --section.key VALUE");
    }
    Override setting{.path = flag.substr(2), .value = "true"};
    if (sign != std::string::npos) {
      setting.value = argument.substr(sign + 1);
    } else if (i + 1 < arguments.size() && !absl::StartsWith(arguments[i + 1], "--")) {
      setting.value = arguments[++i];
    }
    overrides.push_back(std::move(setting));
  }
  arguments = std::move(others);
  return overrides;
}

}  // namespace peertrain::trainer
