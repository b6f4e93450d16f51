#include "protocol/payload.h"

#include <algorithm>

#include "base/check.h"

namespace peertrain {

int64_t Payload::bytes() const {
  size_t total = 0;
  for (const auto& part : parts) total += part.size();
  return static_cast<int64_t>(total);
}

void PayloadReader::Read(int64_t count, float* to) {
  std::span<std::byte> wanted = std::as_writable_bytes(std::span(to, count));
  while (!wanted.empty()) {
    while (rest_.empty()) {
      PEERTRAIN_CHECK(next_part_ < payload_.parts.size());
      rest_ = payload_.parts[next_part_++];
    }
    const size_t bytes = std::min(wanted.size(), rest_.size());
    device_.CopyFromHost(rest_.first(bytes), wanted.data());
    rest_ = rest_.subspan(bytes);
    wanted = wanted.subspan(bytes);
  }
}

}  // namespace peertrain
