// Device memory and pinned memory. Each allocation lies between guard pages, and its addresses are
// never used again, so that a stale pointer is known for what it is.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace peertrain::emulator {

// In place of a device's number.
inline constexpr int kHost = -1;

struct Allocation {
  std::byte* begin = nullptr;
  size_t bytes = 0;
  // Its pages, which hold canaries before and after it.
  std::byte* pages = nullptr;
  size_t page_bytes = 0;
  // kHost for pinned memory.
  int device = kHost;
  bool freed = false;
};

// Aligned to 256 bytes, and filled with a NaN. Null when the device is full.
void* Allocate(int device, size_t bytes);
void Free(const Allocation& allocation);
size_t FreeBytes(int device);

// The allocation whose pages or guards hold the address, freed or not. Null for pageable memory.
const Allocation* FindAllocation(const void* address);

// Such as "0 bytes past the end of an allocation of 400 bytes on device 0".
std::string DescribeAddress(const void* address);

// Faults unless all the bytes lie in one live allocation, of `device` or pinned.
const Allocation& CheckRange(const char* what, const void* begin, size_t bytes, int device);

// Faults if something was written next to an allocation of the device that this thread has opened.
void CheckCanaries(int device);

}  // namespace peertrain::emulator
