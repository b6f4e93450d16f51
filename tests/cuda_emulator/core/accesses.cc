#include "cuda_emulator/core/accesses.h"

#include <algorithm>
#include <cstring>
#include <span>
#include <vector>

#include "cuda_emulator/core/fault.h"
#include "cuda_emulator/core/fiber.h"
#include "cuda_emulator/core/image.h"
#include "cuda_emulator/core/memory.h"
#include "cuda_emulator/core/protection.h"
#include "cuda_emulator/core/settings.h"
#include "cuda_emulator/core/timeline.h"

namespace peertrain::emulator {
namespace {

// One access, by the instruction at `code` if it is a kernel's.
struct Touch {
  const std::byte* begin;
  size_t bytes;
  Access access;
  const void* code;
};

struct RunningKernel {
  bool checked = false;
  int device = kHost;
  const void* code = nullptr;
  Image image;
};
RunningKernel kernel;
auto& shared_words = *new std::vector<Word>;

template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void Report(const char* kind, Touch touch, Parts... parts) {
  constexpr const char* kNames[] = {"a read", "a write", "an atomic update"};
  Fault(kind, ": ", kNames[static_cast<int>(touch.access)], " of ", touch.bytes, " bytes, ",
        kernel.image.shared.Has(touch.begin) ? "in shared memory" : DescribeAddress(touch.begin),
        parts..., "\n  ",
        touch.code ? "at " + DescribeCode(touch.code) : Text("by ", timeline.work().name));
}

[[noreturn, gnu::cold, gnu::noinline]] void ReportRace(Touch touch, Stamp earlier,
                                                       const char* what) {
  if (earlier.time() < timeline.work().first_time) {
    Report("missing stream wait", touch, ", races with a ", what, " in another stream, by ",
           timeline.FindRival(earlier.time())->Describe());
  }
  if (touch.code == nullptr) Report("overlap", touch, ", lands on an input of the same call");
  if (earlier.time() < timeline.block_time()) {
    Report("race between blocks", touch, ", races with another block's ", what);
  }
  const bool same_warp = earlier.thread() / kWarpLanes == timeline.thread() / kWarpLanes;
  Report("missing barrier", touch, ", races with a ", what, " by thread ", earlier.thread(),
         ", with no ", same_warp ? "__syncwarp or " : "", "__syncthreads between them");
}

[[gnu::always_inline]] inline bool ComesFirst(Stamp stamp) {
  return timeline.ComesFirst(stamp.time(), stamp.thread());
}

// `bytes` has a bit for each byte of the word that is touched.
[[gnu::always_inline]] inline void NoteWord(const Touch& touch, Word& word, unsigned bytes) {
  const bool atomic = touch.access == Access::kAtomic;
  if (!ComesFirst(word.write) && (word.write.bytes() & bytes) != 0 &&
      !(atomic && word.write.atomic())) {
    ReportRace(touch, word.write, "write");
  }
  const Stamp stamp(timeline.now(), timeline.thread(), bytes, atomic);
  // Of two reads that are not in order the older stays: the newer one's thread is likelier to
  // write.
  const bool follows_read = ComesFirst(word.read);
  if (touch.access == Access::kRead) {
    if (follows_read) word.read = stamp;
  } else {
    if (!follows_read && (word.read.bytes() & bytes) != 0) ReportRace(touch, word.read, "read");
    word.write = stamp;
  }
}

[[gnu::always_inline]] inline void NoteWords(const Touch& touch, Word* words, size_t offset) {
  if (touch.bytes == 4 && offset % 4 == 0) return NoteWord(touch, words[offset / 4], 0xf);
  for (const size_t end = offset + touch.bytes; offset < end; offset += 4 - offset % 4) {
    const size_t count = std::min(4 - offset % 4, end - offset);
    NoteWord(touch, words[offset / 4], ((1u << count) - 1) << offset % 4);
  }
}

// Poison survives copies, even by way of the host. A struct's padding may hold some, so it counts
// only where there is nothing else. A byte or two could hold it by chance.
[[gnu::always_inline]] inline bool IsUnwritten(const Allocation& allocation, size_t offset,
                                               size_t bytes) {
  if (allocation.begin[offset] != kPoison[offset % 2]) [[likely]]
    return false;
  for (size_t i = offset + 1; i < offset + bytes; ++i) {
    if (allocation.begin[i] != kPoison[i % 2]) return false;
  }
  return bytes >= 4 ||
         (allocation.device != kHost && allocation.words[offset / 4].write.time() == 0);
}

[[gnu::noinline]] void CheckOutsideAllocations(Touch touch) {
  const auto is_known = [&] {
    return kernel.image.shared.Has(touch.begin) || kernel.image.IsConstant(touch.begin);
  };
  if (!is_known()) {
    kernel.image = ImageOf(kernel.code);
    shared_words.resize(std::max(shared_words.size(), kernel.image.shared.bytes / 4 + 1));
    if (!is_known()) Report("host memory on the device", touch);
  }
  if (!kernel.image.shared.Has(touch.begin)) return;
  if (!kernel.image.shared.Has(touch.begin + touch.bytes - 1)) Report("out of bounds", touch);
  const size_t offset = touch.begin - kernel.image.shared.begin;
  bool written = false;
  for (size_t i = offset / 4; i < (offset + touch.bytes + 3) / 4; ++i) {
    // Each block has shared memory of its own.
    if (shared_words[i].write.time() < timeline.block_time()) shared_words[i] = {};
    written |= shared_words[i].write.time() != 0;
  }
  if (touch.access != Access::kWrite && !written) {
    Report("uninitialized memory", touch,
           ", which this block has not written yet; is there a missing barrier?");
  }
  NoteWords(touch, shared_words.data(), offset);
}

}  // namespace

void ExpectAccesses(const void* code) {
  kernel = {settings().checks_accesses, ActingDevice(), code};
}

void NoteAccess(const void* begin, size_t bytes, Access access) {
  const Allocation* allocation = FindAllocation(begin);
  if (allocation == nullptr || !settings().checks_accesses) return;
  const Touch touch{static_cast<const std::byte*>(begin), bytes, access, nullptr};
  const size_t offset = touch.begin - allocation->begin;
  if (offset % 4 != 0 || bytes % 4 != 0) return NoteWords(touch, allocation->words, offset);
  for (Word& word : std::span(allocation->words + offset / 4, bytes / 4))
    NoteWord(touch, word, 0xf);
}

void CheckInitialized(const char* what, const void* begin, size_t bytes, size_t element_bytes) {
  if (bytes == 0 || !settings().checks_accesses) return;
  const Allocation& allocation = *FindAllocation(begin);
  const size_t first = static_cast<const std::byte*>(begin) - allocation.begin;
  for (size_t offset = first; offset < first + bytes; offset += element_bytes) {
    if (IsUnwritten(allocation, offset, element_bytes)) {
      Fault("uninitialized memory: ", what, " has an element ",
            DescribeAddress(allocation.begin + offset), " that nothing has written");
    }
  }
}

bool DeviceWroteAfter(uint64_t time, const void* begin, size_t bytes) {
  const Allocation& allocation = *FindAllocation(begin);
  const size_t offset = static_cast<const std::byte*>(begin) - allocation.begin;
  return std::any_of(allocation.words + offset / 4, allocation.words + (offset + bytes + 3) / 4,
                     [&](const Word& word) { return word.write.time() > time; });
}

extern "C" void CudaEmulatorCheckAccess(const void* address, size_t bytes, size_t alignment,
                                        Access access, const void* code) {
  // The host's functions in a .cu file come here too, but not on a fiber.
  if (!Fiber::IsOnAnyStack(__builtin_frame_address(0)) || Fiber::IsOnAnyStack(address)) return;
  if (!kernel.checked || bytes == 0) return;
  const Touch touch{static_cast<const std::byte*>(address), bytes, access, code};
  if ((reinterpret_cast<uintptr_t>(address) & (alignment - 1)) != 0)
    Report("misaligned address", touch);
  const Allocation* allocation = FindAllocation(address);
  if (allocation == nullptr) return CheckOutsideAllocations(touch);

  if (allocation->freed) Report("use after free", touch);
  if (allocation->device != kernel.device && allocation->device != kHost) {
    Report("wrong device", touch, ", by device ", kernel.device);
  }
  const size_t offset = touch.begin - allocation->begin;
  if (offset > allocation->bytes || bytes > allocation->bytes - offset)
    Report("out of bounds", touch);
  if (access != Access::kWrite && IsUnwritten(*allocation, offset, bytes)) {
    Report("uninitialized memory", touch,
           ", which nothing has written yet; is there a missing stream wait?");
  }
  NoteWords(touch, allocation->words, offset);
}

extern "C" void CudaEmulatorReport(const char* fault, const void* code) {
  Fault(fault, "\n  at ", DescribeCode(code));
}

}  // namespace peertrain::emulator
