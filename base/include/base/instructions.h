// PEERTRAIN_AVX512=0 keeps the CPU's kernels to AVX2, so that unlike hosts give the same bits.
#pragma once

#include <hwy/targets.h>

#include <cstdlib>
#include <mutex>
#include <string>

#include "absl/strings/escaping.h"
#include "base/status.h"

namespace peertrain {

inline std::string Avx512Setting() {
  const char* text = std::getenv("PEERTRAIN_AVX512");
  return text == nullptr || *text == '\0' ? "1" : text;
}

inline bool Avx512IsOff() { return Avx512Setting() == "0"; }

// Must come before the first kernel. It holds for all use of Highway in the process.
inline absl::Status LimitInstructions() {
  if (Avx512Setting() == "1") return absl::OkStatus();
  if (!Avx512IsOff()) {
    return BadInput("PEERTRAIN_AVX512 is \"", absl::Utf8SafeCEscape(Avx512Setting()),
                    "\": set it to 0 or 1");
  }
  static std::once_flag once;
  // Highway 1.0 forgets DisableTargets at anyone's next call of SupportedTargets. The better
  // targets have the lower bits.
  std::call_once(
      once, [] { hwy::SetSupportedTargetsForTest(hwy::SupportedTargets() & ~(HWY_AVX2 - 1)); });
  return absl::OkStatus();
}

}  // namespace peertrain
