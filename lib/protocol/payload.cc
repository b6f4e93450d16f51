#include "protocol/payload.h"

#include <algorithm>

#include "base/check.h"

namespace peertrain {

int64_t Payload::bytes() const {
  size_t total = 0;
  for (const auto& part : parts) total += part.size();
  return static_cast<int64_t>(total);
}

std::span<const std::byte> PayloadReader::Take(size_t most) {
  while (rest_.empty()) {
    PEERTRAIN_CHECK(next_part_ < payload_.parts.size());
    rest_ = payload_.parts[next_part_++];
  }
  const std::span<const std::byte> taken = rest_.first(std::min(most, rest_.size()));
  rest_ = rest_.subspan(taken.size());
  return taken;
}

void PayloadReader::Read(int64_t count, float* to) {
  std::span<std::byte> wanted = std::as_writable_bytes(std::span(to, count));
  while (!wanted.empty()) {
    const std::span<const std::byte> taken = Take(wanted.size());
    device_.CopyFromHost(taken, wanted.data());
    wanted = wanted.subspan(taken.size());
  }
}

const float* PayloadReader::View(int64_t count) {
  const std::span<const std::byte> taken = Take(count * sizeof(float));
  PEERTRAIN_CHECK(taken.size() == count * sizeof(float));
  return reinterpret_cast<const float*>(taken.data());
}

}  // namespace peertrain
