#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/cuda/uploader.h"
#include "device/cuda/memory.h"

namespace peertrain::cuda {

struct ScratchSize {
  int64_t floats = 0;
  // Tasks and addends.
  int64_t descriptors = 0;
  int64_t rows = 0;

  int64_t in_floats() const;
};

// Device memory for the lists and floats of one launch, which go up in one copy. The next launch of
// the same stream uses it again. Not thread-safe.
class Scratch {
 public:
  Scratch(Errors& errors, Memory& memory, cudaStream_t stream)
      : errors_(errors), memory_(memory), uploader_(errors, stream) {}

  // Launches up to this size will not allocate.
  void Reserve(ScratchSize size);

  // Starts on a launch. False after a failure.
  [[nodiscard]] bool Begin(ScratchSize size);
  // Room for the kernel to write. It comes before anything is staged.
  float* Room(int64_t floats);
  // Where the items will lie, or null for none. They are read by Upload.
  template <typename T>
  T* Stage(std::span<const T> items) {
    if (items.empty()) return nullptr;
    return reinterpret_cast<T*>(Stage(std::as_bytes(items), alignof(T)));
  }
  void Upload();

 private:
  struct Staged {
    size_t offset = 0;
    std::span<const std::byte> bytes;
  };

  void Resize(int64_t floats);
  std::byte* Stage(std::span<const std::byte> bytes, size_t alignment);
  std::byte* Claim(size_t bytes, size_t alignment);

  Errors& errors_;
  Memory& memory_;
  DeviceFloats buffer_;
  int64_t buffer_floats_ = 0;
  Uploader uploader_;
  size_t used_bytes_ = 0;
  std::vector<Staged> staged_;
};

}  // namespace peertrain::cuda
