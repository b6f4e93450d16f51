#include "protocol/payload.h"

#include "base/check.h"

namespace peertrain {

int64_t Payload::bytes() const {
  size_t total = 0;
  for (const auto& part : parts) total += part.size();
  return static_cast<int64_t>(total);
}

const float* PayloadReader::View(int64_t count) {
  while (rest_.empty()) {
    PEERTRAIN_CHECK(next_part_ < payload_.parts.size());
    rest_ = payload_.parts[next_part_++];
  }
  PEERTRAIN_CHECK(rest_.size() >= count * sizeof(float));
  const auto* values = reinterpret_cast<const float*>(rest_.data());
  rest_ = rest_.subspan(count * sizeof(float));
  return values;
}

}  // namespace peertrain
