// Copies and fills, which wait or return early as CUDA's "API synchronization behavior" says.
#include <cstring>
#include <memory>
#include <string_view>
#include <vector>

#include "cuda_emulator/api/call.h"
#include "cuda_emulator/api/streams.h"
#include "cuda_emulator/core/accesses.h"
#include "cuda_emulator/core/memory.h"
#include "cuda_emulator/core/settings.h"

namespace peertrain::emulator {
namespace {

enum class Memory { kPageable, kPinned, kDevice };
enum class Returns { kWhenDone, kEarly };

struct Rows {
  std::byte* begin = nullptr;
  size_t pitch = 0;
  size_t width = 0;
  size_t height = 1;

  std::byte* row(size_t i) const { return begin + i * pitch; }
  size_t span() const { return (height - 1) * pitch + width; }
};

Rows RowsAt(const void* begin, size_t pitch, size_t width, size_t height) {
  return {static_cast<std::byte*>(const_cast<void*>(begin)), pitch, width, height};
}

Rows BytesAt(const void* begin, size_t bytes) { return RowsAt(begin, bytes, bytes, 1); }

// It is checked again when the work runs, since a graph can outlive the memory.
Memory Check(const char* what, Rows rows, int device) {
  if (FindAllocation(rows.begin) == nullptr) return Memory::kPageable;
  return CheckRange(what, rows.begin, rows.span(), device).device == kHost ? Memory::kPinned
                                                                           : Memory::kDevice;
}

void CopyRows(Rows to, Rows from) {
  for (size_t i = 0; i < to.height; ++i) std::memcpy(to.row(i), from.row(i), to.width);
}

void Note(Rows rows, Access access) {
  for (size_t i = 0; i < rows.height; ++i) NoteAccess(rows.row(i), rows.width, access);
}

size_t Hash(Rows rows) {
  size_t hash = 0;
  for (size_t i = 0; i < rows.height; ++i) {
    const std::string_view row(reinterpret_cast<const char*>(rows.row(i)), rows.width);
    hash = 31 * hash + std::hash<std::string_view>()(row);
  }
  return hash;
}

// `staged` keeps a pageable source's copy alive.
Work CopyWork(Rows to, Rows from, int device, const std::shared_ptr<void>& staged) {
  const bool watched =
      Check("a copy's source", from, device) == Memory::kPinned && settings().checks_accesses;
  const size_t hash = watched ? Hash(from) : 0;
  const uint64_t asked = timeline.now();
  return {
      "a copy", nullptr, [=, staged = staged] {
        Check("a copy's target", to, device);
        Check("a copy's source", from, device);
        if (watched && Hash(from) != hash && !DeviceWroteAfter(asked, from.begin, from.span())) {
          Fault("pinned memory reused too early: the host changed the source of a copy, ",
                DescribeAddress(from.begin), ", without waiting for that copy");
        }
        Note(from, Access::kRead);
        timeline.BeginBlock();  // So that an overlap shows as a race.
        Note(to, Access::kWrite);
        CopyRows(to, from);
      }};
}

void CheckKind(cudaMemcpyKind kind, Memory to, Memory from) {
  constexpr const char* kNames[] = {"HostToHost", "HostToDevice", "DeviceToHost", "DeviceToDevice"};
  const int actual = 2 * (from == Memory::kDevice) + (to == Memory::kDevice);
  if (kind != cudaMemcpyDefault && kind != actual) {
    Fault(current_function(), " was told cudaMemcpy", kNames[kind],
          ", but its pointers make it cudaMemcpy", kNames[actual]);
  }
}

void Count(Memory to, Memory from, size_t bytes) {
  ++counts().copies;
  if (from != Memory::kDevice && to != Memory::kDevice) return;
  (from != Memory::kDevice ? counts().bytes_to_device
   : to != Memory::kDevice ? counts().bytes_to_host
                           : counts().bytes_on_device) += static_cast<int64_t>(bytes);
}

cudaError_t Copy(Rows to, Rows from, cudaMemcpyKind kind, cudaStream_t handle, Returns returns) {
  Stream& stream = StreamOf(handle);
  if (kind > cudaMemcpyDefault) return cudaErrorInvalidMemcpyDirection;
  if (to.width == 0 || to.height == 0) return cudaSuccess;
  if (to.begin == nullptr || from.begin == nullptr) return cudaErrorInvalidValue;
  if (to.width > to.pitch || from.width > from.pitch) return cudaErrorInvalidPitchValue;
  const int device = stream.device();
  const Memory target = Check("a copy's target", to, device);
  const Memory source = Check("a copy's source", from, device);
  CheckKind(kind, target, source);
  const bool pageable = source == Memory::kPageable || target == Memory::kPageable;
  if (pageable && CaptureOf(stream) != 0) Fault("a copy of pageable memory was captured");
  if (returns == Returns::kWhenDone) EMULATOR_TRY(CheckNotCaptured(stream));

  // A pageable source is read during the call, but even cudaMemcpy may return before it arrives.
  std::shared_ptr<std::vector<std::byte>> staged;
  if (source == Memory::kPageable && target == Memory::kDevice) {
    // CUDA only says that cudaMemcpyAsync may wait here, so nothing can rely on it.
    HostWaitsFor(returns == Returns::kWhenDone ? stream.End() : Point{});
    staged = std::make_shared<std::vector<std::byte>>(from.width * from.height);
    const Rows staging = RowsAt(staged->data(), from.width, from.width, from.height);
    CopyRows(staging, std::exchange(from, staging));
  }
  EMULATOR_TRY(Submit(handle, [=](Stream& into) {
    Count(target, source, to.width * to.height);
    into.Add(CopyWork(to, from, device, staged));
  }));

  const bool within_device = source == Memory::kDevice && target == Memory::kDevice;
  const bool within_host = source != Memory::kDevice && target != Memory::kDevice;
  const bool waits = pageable || within_host || (returns == Returns::kWhenDone && !within_device);
  if (waits && staged == nullptr && CaptureOf(stream) == 0) HostWaitsFor(stream.End());
  return cudaSuccess;
}

cudaError_t Fill(Rows rows, int value, cudaStream_t handle) {
  const int device = StreamOf(handle).device();
  if (rows.width == 0 || rows.height == 0) return cudaSuccess;
  if (rows.begin == nullptr || rows.width > rows.pitch) return cudaErrorInvalidValue;
  CheckRange("a memset", rows.begin, rows.span(), device);
  const Work work{"a memset", nullptr, [=] {
                    CheckRange("a memset", rows.begin, rows.span(), device);
                    Note(rows, Access::kWrite);
                    for (size_t i = 0; i < rows.height; ++i) {
                      std::memset(rows.row(i), value, rows.width);
                    }
                  }};
  return Submit(handle, [work](Stream& stream) { stream.Add(work); });
}

}  // namespace

extern "C" {

cudaError_t cudaMemcpy(void* dst, const void* src, size_t count, cudaMemcpyKind kind) {
  return Call(__func__, [&] {
    return Copy(BytesAt(dst, count), BytesAt(src, count), kind, nullptr, Returns::kWhenDone);
  });
}

cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t count, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return Call(__func__, [&] {
    return Copy(BytesAt(dst, count), BytesAt(src, count), kind, stream, Returns::kEarly);
  });
}

cudaError_t cudaMemcpy2DAsync(void* dst, size_t dpitch, const void* src, size_t spitch,
                              size_t width, size_t height, cudaMemcpyKind kind,
                              cudaStream_t stream) {
  return Call(__func__, [&] {
    return Copy(RowsAt(dst, dpitch, width, height), RowsAt(src, spitch, width, height), kind,
                stream, Returns::kEarly);
  });
}

cudaError_t cudaMemset(void* devPtr, int value, size_t count) {
  return Call(__func__, [&] { return Fill(BytesAt(devPtr, count), value, nullptr); });
}

cudaError_t cudaMemsetAsync(void* devPtr, int value, size_t count, cudaStream_t stream) {
  return Call(__func__, [&] { return Fill(BytesAt(devPtr, count), value, stream); });
}

cudaError_t cudaMemset2DAsync(void* devPtr, size_t pitch, int value, size_t width, size_t height,
                              cudaStream_t stream) {
  return Call(__func__, [&] { return Fill(RowsAt(devPtr, pitch, width, height), value, stream); });
}

}  // extern "C"
}  // namespace peertrain::emulator
