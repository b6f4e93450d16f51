#pragma once

#include <cstddef>

namespace peertrain::emulator {

// How an operand is stored, and how much of it a product sees.
enum class Format { kFp32, kFp32AsTf32, kBf16 };

// Column-major, as all of cuBLAS is.
struct Operand {
  const void* data = nullptr;
  Format format = Format::kFp32;
  // As stored, before any transposition.
  int rows = 0;
  int columns = 0;
  int leading = 0;
  bool transposed = false;

  size_t element_bytes() const { return format == Format::kBf16 ? 2 : 4; }
  // From its first element to its last.
  size_t span_bytes() const {
    if (rows == 0 || columns == 0) return 0;
    return (static_cast<size_t>(columns - 1) * leading + rows) * element_bytes();
  }
};

// c = alpha op(a) op(b) + beta c, where c is fp32, and is not read if beta is 0. As with cuBLAS,
// the order of a sum depends on the whole shape.
void Gemm(float alpha, const Operand& a, const Operand& b, float beta, const Operand& c);

}  // namespace peertrain::emulator
