#include "device/cpu/messages.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "base/check.h"
#include "base/flush_denormals.h"
#include "device/cpu/encodings.h"
#include "device/cpu/rows.h"

namespace peertrain::cpu {
namespace {

// Reads bytes that come in parts.
class Reader {
 public:
  // The most that View gives at a time: few enough to stay in the cache if they are copied.
  static constexpr int64_t kViewItems = 8 * kInt8Block;

  explicit Reader(const ByteParts& parts) : next_(parts.begin()), end_(parts.end()) {}

  void Read(void* to, size_t bytes) {
    for (auto* out = static_cast<std::byte*>(to); bytes > 0;) {
      PEERTRAIN_CHECK(HasMore());
      const size_t taken = std::min(bytes, rest_.size());
      std::memcpy(out, rest_.data(), taken);
      out += taken;
      bytes -= taken;
      rest_ = rest_.subspan(taken);
    }
  }

  // The next items, where they lie if they are aligned and in one part. Valid until the next call.
  template <typename T>
  const T* View(int64_t count) {
    const size_t bytes = count * sizeof(T);
    if (HasMore() && rest_.size() >= bytes &&
        reinterpret_cast<uintptr_t>(rest_.data()) % alignof(T) == 0) {
      return reinterpret_cast<const T*>(std::exchange(rest_, rest_.subspan(bytes)).data());
    }
    Read(joined_.data(), bytes);
    return reinterpret_cast<const T*>(joined_.data());
  }

  void SkipPaddingAfter(int64_t bytes) { Read(joined_.data(), -bytes & 3); }

  bool HasMore() {
    while (rest_.empty() && next_ != end_) rest_ = *next_++;
    return !rest_.empty();
  }

 private:
  ByteParts::const_iterator next_;
  ByteParts::const_iterator end_;
  std::span<const std::byte> rest_;
  std::array<uint16_t, kViewItems> joined_;
};

int64_t Int8Blocks(const Region& region) {
  PEERTRAIN_CHECK(region.rows.empty());
  return (region.size + kInt8Block - 1) / kInt8Block;
}

void ReadBfloat16(Reader& reader, const Region& region) {
  ForEachRun(region, [&](float* run, int64_t size) {
    for (int64_t at = 0; at < size; at += Reader::kViewItems) {
      const int64_t count = std::min(Reader::kViewItems, size - at);
      DecodeBfloat16(reader.View<uint16_t>(count), count, run + at);
    }
  });
  reader.SkipPaddingAfter(2 * region.size);
}

void ReadInt8(Reader& reader, const Region& run) {
  const FlushDenormals flush;
  std::vector<float> scales(Int8Blocks(run));
  reader.Read(scales.data(), scales.size() * sizeof(float));
  for (int64_t at = 0; at < run.size; at += Reader::kViewItems) {
    const int64_t count = std::min(Reader::kViewItems, run.size - at);
    DecodeInt8(&scales[at / kInt8Block], reader.View<int8_t>(count), count, run.data + at);
  }
  reader.SkipPaddingAfter(run.size);
}

void Encode(const Region& region, std::span<std::byte> to) {
  // Any padding is in the last word.
  std::fill_n(to.end() - 4, 4, std::byte{0});
  auto* floats = reinterpret_cast<float*>(to.data());
  if (region.encoding == Encoding::kFloat32) {
    Pack(region, floats);
  } else if (region.encoding == Encoding::kBfloat16) {
    auto* next = reinterpret_cast<uint16_t*>(to.data());
    ForEachRun(region, [&](const float* run, int64_t count) {
      EncodeBfloat16(run, count, std::exchange(next, next + count));
    });
  } else {
    const FlushDenormals flush;
    EncodeInt8(region.data, region.size, region.residual, floats,
               reinterpret_cast<int8_t*>(floats + Int8Blocks(region)));
  }
}

}  // namespace

void Pack(const Region& region, float* packed) {
  ForEachRun(region, [&](const float* run, int64_t count) {
    if (region.encoding == Encoding::kBfloat16) {
      RoundToBfloat16(run, count, packed);
    } else {
      std::copy_n(run, count, packed);
    }
    packed += count;
  });
}

void Import(const ByteParts& bytes, std::span<const Region> regions) {
  Reader reader(bytes);
  for (const Region& region : regions) {
    if (region.encoding == Encoding::kFloat32) {
      ForEachRun(region, [&](float* run, int64_t size) { reader.Read(run, size * sizeof(float)); });
    } else if (region.encoding == Encoding::kBfloat16) {
      ReadBfloat16(reader, region);
    } else {
      ReadInt8(reader, region);
    }
  }
  PEERTRAIN_CHECK(!reader.HasMore());
}

Exported Export(std::span<const Region> regions, bool snapshot) {
  const auto stays = [&](const Region& region) {
    return !snapshot && region.rows.empty() && region.encoding == Encoding::kFloat32;
  };
  int64_t stored_bytes = 0;
  for (const Region& region : regions) {
    if (!stays(region)) stored_bytes += EncodedBytes(region.encoding, region.size);
  }
  std::shared_ptr<std::byte[]> storage;
  if (stored_bytes > 0) storage.reset(new std::byte[stored_bytes]);

  Exported exported{.storage = storage};
  std::byte* next = storage.get();
  bool last_is_stored = false;
  for (const Region& region : regions) {
    if (region.size == 0) continue;
    if (stays(region)) {
      exported.parts.push_back(std::as_bytes(std::span(region.data, region.size)));
    } else {
      const std::span<std::byte> room(next, EncodedBytes(region.encoding, region.size));
      Encode(region, room);
      next += room.size();
      if (!last_is_stored) exported.parts.emplace_back(room.data(), 0);
      exported.parts.back() = {exported.parts.back().data(), next};
    }
    last_is_stored = !stays(region);
  }
  return exported;
}

}  // namespace peertrain::cpu
