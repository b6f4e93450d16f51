#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace peertrain::emulator {

struct Range {
  const std::byte* begin = nullptr;
  size_t bytes = 0;

  bool Has(const void* address) const {
    return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(begin) < bytes;
  }
};

// The parts of a program or module that its kernels may touch.
struct Image {
  // This host thread's copy of its thread_local variables, which is what __shared__ ones become.
  // Empty until the thread has used one.
  Range shared;
  // Where the compiler keeps tables.
  std::array<Range, 8> constants;

  bool IsConstant(const void* address) const;
};

Image ImageOf(const void* code);

}  // namespace peertrain::emulator
