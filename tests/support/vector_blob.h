#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "base/check.h"
#include "protocol/snapshot.h"

namespace peertrain::test {

// What is never written is NaN, and a range out of bounds ends the test.
class VectorBlob final : public Blob {
 public:
  explicit VectorBlob(int64_t size) : floats_(size, NAN) {}
  explicit VectorBlob(std::vector<float> floats) : floats_(std::move(floats)) {}

  int64_t size() const override { return std::ssize(floats_); }
  absl::Status Read(int64_t offset, std::span<float> floats) const override {
    PEERTRAIN_CHECK(offset >= 0 && offset + std::ssize(floats) <= size());
    std::copy_n(floats_.begin() + offset, floats.size(), floats.begin());
    return absl::OkStatus();
  }
  absl::Status Write(int64_t offset, std::span<const float> floats) override {
    PEERTRAIN_CHECK(offset >= 0 && offset + std::ssize(floats) <= size());
    std::ranges::copy(floats, floats_.begin() + offset);
    return absl::OkStatus();
  }
  // Half of them behave as files do.
  float* data() override { return size() % 2 == 0 ? floats_.data() : nullptr; }

 private:
  std::vector<float> floats_;
};

}  // namespace peertrain::test
