// Device memory and pinned memory. Each allocation lies between guard pages, and its addresses are
// never used again, so that a stale pointer is known for what it is.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace peertrain::emulator {

// In place of a device's number.
inline constexpr int kHost = -1;

// What new memory holds, over and over: a NaN as bf16, float or double, and far too large an index.
inline constexpr std::byte kPoison[] = {std::byte{0xf5}, std::byte{0x7f}};

// An access to a word: when, by which thread of its block, and to which of the word's bytes.
class Stamp {
 public:
  Stamp(uint64_t time, int thread, unsigned bytes, bool atomic)
      : bits_(time << 16 | thread << 5 | bytes << 1 | atomic) {}

  uint64_t time() const { return bits_ >> 16; }
  int thread() const { return static_cast<int>((bits_ & 0xffff) >> 5); }
  unsigned bytes() const { return bits_ >> 1 & 0xf; }
  bool atomic() const { return (bits_ & 1) != 0; }

 private:
  uint64_t bits_;
};

// What is remembered of 4 bytes. It starts as zeros.
struct Word {
  Stamp write{0, 0, 0, false};
  Stamp read{0, 0, 0, false};
};

struct Allocation {
  std::byte* begin = nullptr;
  size_t bytes = 0;
  // Its pages, which hold canaries before and after it.
  std::byte* pages = nullptr;
  size_t page_bytes = 0;
  // kHost for pinned memory.
  int device = kHost;
  bool freed = false;
  Word* words = nullptr;
};

// Addresses that cannot be read or written, and cost no memory.
std::byte* ReserveAddresses(size_t bytes);

// Aligned to 256 bytes, and filled with poison. Null when the device is full.
void* Allocate(int device, size_t bytes);
void Free(void* memory);
size_t FreeBytes(int device);

// Which allocation owns each stretch of addresses. Every access of every kernel looks here.
struct AddressMap {
  static constexpr size_t kStretchBytes = 64 << 10;
  std::byte* begin = nullptr;
  size_t used_bytes = 0;
  Allocation** owners = nullptr;
};
extern AddressMap address_map;

// The allocation whose pages or guards hold the address, freed or not. Null for pageable memory.
inline const Allocation* FindAllocation(const void* address) {
  const size_t offset =
      reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(address_map.begin);
  return offset < address_map.used_bytes ? address_map.owners[offset / AddressMap::kStretchBytes]
                                         : nullptr;
}

// Such as "0 bytes past the end of an allocation of 400 bytes on device 0".
std::string DescribeAddress(const void* address);

// Faults unless all the bytes lie in one live allocation, of `device` or pinned.
const Allocation& CheckRange(const char* what, const void* begin, size_t bytes, int device);

// Faults if something was written next to an allocation of the device that this thread has opened.
void CheckCanaries(int device);

}  // namespace peertrain::emulator
