#include "device/cuda/scratch.h"

#include <algorithm>
#include <cstring>

#include "base/check.h"
#include "device/cuda/kernels.h"

namespace peertrain::cuda {
namespace {

constexpr int64_t kDescriptorFloats =
    std::max({sizeof(RegionTask), sizeof(AddendTask), sizeof(ChunkTask)}) / sizeof(float);
// So that several messages can be on their way up before the host has to wait.
constexpr size_t kLeastUploadBytes = 1 << 20;

}  // namespace

int64_t ScratchSize::in_floats() const {
  // One more descriptor covers the gaps that align them.
  return Padded(floats + (descriptors + 1) * kDescriptorFloats + rows);
}

void Scratch::Reserve(ScratchSize size) {
  if (size.in_floats() > buffer_floats_) Resize(size.in_floats());
}

void Scratch::Resize(int64_t floats) {
  buffer_.reset();
  buffer_ = memory_.Allocate(floats);
  buffer_floats_ = floats;
  uploader_.Reserve(std::max(kLeastUploadBytes, floats * sizeof(float)));
}

bool Scratch::Begin(ScratchSize size) {
  // With room to spare, since a sparse table's launches differ a little from batch to batch.
  if (size.in_floats() > buffer_floats_) Resize(Padded(size.in_floats() * 3 / 2));
  used_bytes_ = 0;
  staged_.clear();
  return errors_.ok();
}

std::byte* Scratch::Claim(size_t bytes, size_t alignment) {
  const size_t offset = (used_bytes_ + alignment - 1) / alignment * alignment;
  used_bytes_ = offset + bytes;
  PEERTRAIN_CHECK(used_bytes_ <= buffer_floats_ * sizeof(float));
  return reinterpret_cast<std::byte*>(buffer_.get()) + offset;
}

float* Scratch::Room(int64_t floats) {
  PEERTRAIN_CHECK(staged_.empty());
  return reinterpret_cast<float*>(Claim(floats * sizeof(float), alignof(float)));
}

std::byte* Scratch::Stage(std::span<const std::byte> bytes, size_t alignment) {
  std::byte* place = Claim(bytes.size(), alignment);
  staged_.push_back({used_bytes_ - bytes.size(), bytes});
  return place;
}

void Scratch::Upload() {
  if (staged_.empty()) return;
  const size_t start = staged_.front().offset;
  std::byte* to = reinterpret_cast<std::byte*>(buffer_.get()) + start;
  uploader_.Upload(used_bytes_ - start, to, [&](std::byte* pinned) {
    for (const auto& [offset, bytes] : staged_) {
      std::memcpy(pinned + (offset - start), bytes.data(), bytes.size());
    }
  });
}

}  // namespace peertrain::cuda
