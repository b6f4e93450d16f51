#include "cuda_emulator/core/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <set>

#include "cuda_emulator/core/fault.h"
#include "cuda_emulator/core/protection.h"
#include "cuda_emulator/core/settings.h"

namespace peertrain::emulator {
namespace {

constexpr size_t kAddressBytes = size_t{1} << 38;
constexpr size_t kGuardBytes = 64 << 10;
constexpr size_t kAlignment = 256;
// A NaN as bf16, float or double, and an index that is far too large.
constexpr uint16_t kPoison = 0x7ff5;
constexpr std::byte kCanary{0xff};

size_t RoundUp(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

struct Heap {
  std::byte* addresses = nullptr;
  size_t used_addresses = 0;
  // By the start of the guard before them.
  std::map<const std::byte*, Allocation> allocations;
  std::set<const Allocation*> live;
  std::array<size_t, kMostDevices> used_bytes{};
};
Heap& heap = *new Heap;

void CheckCanaries(const Allocation& allocation) {
  const auto check = [](const std::byte* begin, const std::byte* end) {
    const std::byte* hit = std::find_if(begin, end, [](std::byte b) { return b != kCanary; });
    if (hit != end) Fault("out of bounds: something was written ", DescribeAddress(hit));
  };
  check(std::max(allocation.pages, allocation.begin - kAlignment), allocation.begin);
  check(allocation.begin + allocation.bytes, allocation.pages + allocation.page_bytes);
}

}  // namespace

void* Allocate(int device, size_t bytes) {
  if (bytes > (device == kHost ? kAddressBytes : FreeBytes(device))) return nullptr;
  if (heap.addresses == nullptr) {
    void* addresses =
        mmap(nullptr, kAddressBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (addresses == MAP_FAILED) Fault("the host refuses to reserve addresses for device memory");
    heap.addresses = static_cast<std::byte*>(addresses);
  }
  const size_t padded = RoundUp(bytes, kAlignment);
  const size_t page_bytes = RoundUp(padded, getpagesize());
  const size_t span = page_bytes + 2 * kGuardBytes;
  if (span > kAddressBytes - heap.used_addresses) return nullptr;
  std::byte* guard = heap.addresses + heap.used_addresses;
  std::byte* pages = guard + kGuardBytes;
  if (mprotect(pages, page_bytes, PROT_READ | PROT_WRITE) != 0) return nullptr;
  heap.used_addresses += span;

  std::byte* begin = pages + page_bytes - padded;
  std::fill(pages, begin, kCanary);
  std::fill_n(reinterpret_cast<uint16_t*>(begin), padded / 2, kPoison);
  std::fill(begin + bytes, begin + padded, kCanary);
  const Allocation& allocation =
      heap.allocations[guard] = {begin, bytes, pages, page_bytes, device};
  heap.live.insert(&allocation);
  if (device != kHost) heap.used_bytes[device] += padded;
  Protect(allocation);
  return begin;
}

void Free(const Allocation& allocation) {
  if (allocation.device != kHost) {
    heap.used_bytes[allocation.device] -= RoundUp(allocation.bytes, kAlignment);
  }
  if (mmap(allocation.pages, allocation.page_bytes, PROT_NONE,
           MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) == MAP_FAILED) {
    Fault("the host refuses to take memory back");
  }
  heap.live.erase(&allocation);
  heap.allocations[allocation.pages - kGuardBytes].freed = true;
}

size_t FreeBytes(int device) {
  return settings().memory_bytes - std::min(settings().memory_bytes, heap.used_bytes[device]);
}

const Allocation* FindAllocation(const void* address) {
  const auto* byte = static_cast<const std::byte*>(address);
  if (byte < heap.addresses || byte >= heap.addresses + heap.used_addresses) return nullptr;
  return &std::prev(heap.allocations.upper_bound(byte))->second;
}

std::string DescribeAddress(const void* address) {
  const Allocation* allocation = FindAllocation(address);
  if (allocation == nullptr) return Text("at ", address, ", which is not device or pinned memory");
  const ptrdiff_t offset = static_cast<const std::byte*>(address) - allocation->begin;
  const ptrdiff_t past = offset - static_cast<ptrdiff_t>(allocation->bytes);
  return Text(offset < 0  ? Text(-offset, " bytes before")
              : past >= 0 ? Text(past, " bytes past the end of")
                          : Text(offset, " bytes into"),
              allocation->freed ? " a freed" : " an", " allocation of ", allocation->bytes,
              allocation->device == kHost ? " pinned bytes"
                                          : Text(" bytes on device ", allocation->device));
}

const Allocation& CheckRange(const char* what, const void* begin, size_t bytes, int device) {
  const Allocation* allocation = FindAllocation(begin);
  const auto fail = [&](const char* kind) {
    Fault(kind, ": ", what, " of ", bytes, " bytes starts ", DescribeAddress(begin));
  };
  if (allocation == nullptr) fail("host memory on the device");
  if (allocation->freed) fail("use after free");
  if (allocation->device != device && allocation->device != kHost) {
    fail(Text("wrong device (", device, ")").c_str());
  }
  const size_t offset = static_cast<const std::byte*>(begin) - allocation->begin;
  if (offset > allocation->bytes || bytes > allocation->bytes - offset) fail("out of bounds");
  return *allocation;
}

void CheckCanaries(int device) {
  for (const Allocation* allocation : heap.live) {
    if (allocation->device == device && IsOpen(*allocation)) CheckCanaries(*allocation);
  }
}

}  // namespace peertrain::emulator
