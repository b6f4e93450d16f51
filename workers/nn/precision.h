#pragma once

namespace peertrain::trainer {

// Of the operands of matrix products. Parameters, results and all arithmetic besides are fp32.
enum class Precision { kFp32, kTf32, kBf16 };

inline constexpr Precision kPrecisions[] = {Precision::kFp32, Precision::kTf32, Precision::kBf16};

constexpr const char* NameOf(Precision precision) {
  return precision == Precision::kFp32 ? "fp32" : precision == Precision::kTf32 ? "tf32" : "bf16";
}

}  // namespace peertrain::trainer
