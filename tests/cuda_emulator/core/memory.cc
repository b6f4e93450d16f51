#include "cuda_emulator/core/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <set>
#include <utility>

#include "cuda_emulator/core/fault.h"
#include "cuda_emulator/core/protection.h"
#include "cuda_emulator/core/settings.h"
#include "cuda_emulator/core/timeline.h"

namespace peertrain::emulator {
namespace {

constexpr size_t kAddressBytes = size_t{1} << 38;
constexpr size_t kGuardBytes = AddressMap::kStretchBytes;
constexpr size_t kAlignment = 256;
constexpr std::byte kCanary{0xff};

std::set<const Allocation*>& live = *new std::set<const Allocation*>;
std::array<size_t, kMostDevices> used_bytes{};

size_t RoundUp(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

// Large ones cost memory only where they are touched.
template <typename T>
T* NewZeros(size_t count) {
  void* zeros = std::calloc(count, sizeof(T[1]));
  if (zeros == nullptr) Fault("the host has no memory to keep track of device memory");
  return static_cast<T*>(zeros);
}

void CheckCanaryBytes(const std::byte* begin, const std::byte* end) {
  if (begin == end || (*begin == kCanary && std::memcmp(begin, begin + 1, end - begin - 1) == 0))
    return;
  const std::byte* hit = std::find_if(begin, end, [](std::byte b) { return b != kCanary; });
  Fault("out of bounds: ", timeline.work().Describe(), " wrote ", DescribeAddress(hit));
}

}  // namespace

AddressMap address_map;

std::byte* ReserveAddresses(size_t bytes) {
  void* begin = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (begin == MAP_FAILED) Fault("the host refuses to reserve ", bytes, " bytes of addresses");
  return static_cast<std::byte*>(begin);
}

void* Allocate(int device, size_t bytes) {
  if (bytes > (device == kHost ? kAddressBytes : FreeBytes(device))) return nullptr;
  if (address_map.begin == nullptr) {
    address_map.begin = ReserveAddresses(kAddressBytes);
    address_map.owners = NewZeros<Allocation*>(kAddressBytes / kGuardBytes);
  }
  const size_t padded = RoundUp(bytes, kAlignment);
  const size_t page_bytes = RoundUp(padded, getpagesize());
  const size_t span = RoundUp(page_bytes, kGuardBytes) + 2 * kGuardBytes;
  if (span > kAddressBytes - address_map.used_bytes) return nullptr;
  std::byte* pages = address_map.begin + address_map.used_bytes + kGuardBytes;
  if (mprotect(pages, page_bytes, PROT_READ | PROT_WRITE) != 0) return nullptr;

  std::byte* begin = pages + page_bytes - padded;
  std::fill(pages, begin, kCanary);
  std::fill_n(reinterpret_cast<uint16_t*>(begin), padded / 2, std::bit_cast<uint16_t>(kPoison));
  std::fill(begin + bytes, begin + padded, kCanary);
  auto* allocation = new Allocation{begin, bytes, pages, page_bytes, device};
  allocation->words = NewZeros<Word>(padded / 4);
  std::fill_n(address_map.owners + address_map.used_bytes / kGuardBytes, span / kGuardBytes,
              allocation);
  address_map.used_bytes += span;
  live.insert(allocation);
  if (device != kHost) used_bytes[device] += padded;
  Protect(*allocation);
  return begin;
}

void Free(void* memory) {
  auto& allocation = const_cast<Allocation&>(*FindAllocation(memory));
  if (allocation.device != kHost)
    used_bytes[allocation.device] -= RoundUp(allocation.bytes, kAlignment);
  if (mmap(allocation.pages, allocation.page_bytes, PROT_NONE,
           MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) == MAP_FAILED) {
    Fault("the host refuses to take memory back");
  }
  std::free(std::exchange(allocation.words, nullptr));
  allocation.freed = true;
  live.erase(&allocation);
}

size_t FreeBytes(int device) {
  return settings().memory_bytes - std::min(settings().memory_bytes, used_bytes[device]);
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
  for (const Allocation* allocation : live) {
    if (allocation->device != device || !IsOpen(*allocation)) continue;
    CheckCanaryBytes(std::max(allocation->pages, allocation->begin - kAlignment),
                     allocation->begin);
    CheckCanaryBytes(allocation->begin + allocation->bytes,
                     allocation->pages + allocation->page_bytes);
  }
}

}  // namespace peertrain::emulator
