#include "device/check.h"

#include <bit>
#include <cstring>
#include <utility>

namespace peertrain::kernel_check {
namespace {

template <typename T>
T ItemAt(const std::byte* items, int64_t index) {
  T item;
  std::memcpy(&item, items + index * sizeof(T), sizeof(T));
  return item;
}

}  // namespace

Rows EveryNth(uint32_t first, uint32_t stride) {
  Rows rows;
  for (uint32_t row = first; row < kRows; row += stride) rows.push_back(row);
  return rows;
}

std::vector<Region> RunsAndRows(float* memory, const Rows& rows, Encoding encoding) {
  std::vector<Region> regions;
  regions.reserve(std::size(kSizes) + 1);
  float* next = memory;
  for (const int64_t size : kSizes) {
    regions.push_back({std::exchange(next, next + size + 1), size, {}, encoding});
  }
  regions.push_back({memory + kRunsExtent, std::ssize(rows) * kCols, rows,
                     encoding == Encoding::kInt8 ? Encoding::kBfloat16 : encoding});
  return regions;
}

std::vector<int64_t> OffsetsOf(std::span<const Region> regions, const float* memory) {
  std::vector<int64_t> offsets;
  for (const Region& region : regions) {
    const int64_t cols = region.rows.empty() ? 0 : region.cols();
    for (int64_t i = 0; i < region.size; ++i) {
      const int64_t within = cols == 0 ? i : region.rows[i / cols] * cols + i % cols;
      offsets.push_back(region.data - memory + within);
    }
  }
  return offsets;
}

Floats Pick(const Floats& copy, const float* memory, std::span<const Region> regions) {
  Floats picked;
  for (const Region& region : regions) {
    const bool rounds = region.encoding == Encoding::kBfloat16;
    for (const int64_t at : OffsetsOf({&region, 1}, memory)) {
      picked.push_back(rounds ? NearestBfloat16(copy[at]) : copy[at]);
    }
  }
  return picked;
}

// It has 8 significant bits.
float NearestBfloat16(float value) {
  int exponent = 0;
  const float fraction = std::frexp(value, &exponent);
  return std::ldexp(std::nearbyint(fraction * 256), exponent - 8);
}

Bytes Read(const Exported& exported) {
  Bytes bytes;
  if (exported.fence != nullptr && !exported.fence->Wait()) return bytes;
  for (const auto& part : exported.parts) bytes.insert(bytes.end(), part.begin(), part.end());
  return bytes;
}

Floats Decode(const Bytes& message, std::span<const Region> regions) {
  Floats values;
  std::span<const std::byte> rest = message;
  for (const Region& region : regions) {
    const int64_t bytes = EncodedBytes(region.encoding, region.size);
    if (bytes > std::ssize(rest)) return {};
    const int64_t scale_bytes = (region.size + kInt8Block - 1) / kInt8Block * 4;
    int64_t used = 0;
    for (int64_t i = 0; i < region.size; ++i) {
      if (region.encoding == Encoding::kFloat32) {
        values.push_back(ItemAt<float>(rest.data(), i));
        used = 4 * (i + 1);
      } else if (region.encoding == Encoding::kBfloat16) {
        values.push_back(std::bit_cast<float>(uint32_t{ItemAt<uint16_t>(rest.data(), i)} << 16));
        used = 2 * (i + 1);
      } else {
        const auto level = static_cast<float>(ItemAt<int8_t>(rest.data(), scale_bytes + i));
        values.push_back(level * ItemAt<float>(rest.data(), i / kInt8Block));
        used = scale_bytes + i + 1;
      }
    }
    if (std::count(rest.begin() + used, rest.begin() + bytes, std::byte{0}) != bytes - used)
      return {};
    rest = rest.subspan(bytes);
  }
  return rest.empty() ? values : Floats();
}

Floats Check::Noise(int64_t count) {
  Floats values(count);
  for (float& value : values) {
    noise_ = noise_ * 1664525 + 1013904223;
    value = static_cast<float>(noise_ >> 8) / (1 << 23) - 1;
  }
  return values;
}

float* Check::Put(const Floats& values) {
  const Region all{memory_.emplace_back(device_.Allocate(std::ssize(values))).get(),
                   std::ssize(values)};
  device_.Import({std::as_bytes(std::span(values))}, {&all, 1});
  return all.data;
}

Floats Check::Get(const float* values, int64_t count) {
  Floats host(count);
  device_.Download(values, host);
  return host;
}

}  // namespace peertrain::kernel_check
