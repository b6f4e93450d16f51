// Settings as text, from variables or flags. An error names the setting, and says what it may be.
#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "peertrain/placement.h"

namespace peertrain {

// Unset for an empty one too, as in the shell.
std::optional<std::string> Variable(const char* name);
absl::StatusOr<int> NumberVariable(const char* name, int low, int high, int when_unset);
absl::StatusOr<bool> SwitchVariable(const char* name, bool when_unset);

// These take the flag's value if there is one, and otherwise the variable's.
struct SettingSource {
  const char* variable;
  const char* flag = nullptr;
  std::optional<std::string> value;
};
absl::StatusOr<std::optional<std::chrono::milliseconds>> ReadSeconds(const SettingSource& source);
// FIRST-LAST
absl::StatusOr<PortRange> ReadPortRange(const SettingSource& source);

}  // namespace peertrain
