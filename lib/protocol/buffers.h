// Device memory that is allocated when first needed and then used again.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <utility>

#include "device/device.h"

namespace peertrain {

// Lends buffers, and must outlive them. They hold whatever was left in them.
class FloatPool {
 public:
  explicit FloatPool(Device& device) : device_(device) {}
  FloatPool(const FloatPool&) = delete;
  FloatPool& operator=(const FloatPool&) = delete;

  // Only a buffer of this very size is used again, so callers keep to a few sizes.
  std::shared_ptr<float> Take(int64_t floats) {
    auto spare = spare_.extract(floats);
    if (spare.empty()) allocated_ += floats;
    auto* lent = new DeviceFloats(spare ? std::move(spare.mapped()) : device_.Allocate(floats));
    return {lent->get(), [this, floats, lent](float*) {
              spare_.emplace(floats, std::move(*lent));
              delete lent;
            }};
  }

  // In floats.
  int64_t allocated() const { return allocated_; }

 private:
  Device& device_;
  std::multimap<int64_t, DeviceFloats> spare_;
  int64_t allocated_ = 0;
};

// Room for a batch's named rows.
class GrowingBuffer {
 public:
  // Makes room for `floats`, and never for more than `most`. Growing loses the contents.
  float* Reserve(Device& device, int64_t floats, int64_t most) {
    if (floats > capacity_) {
      capacity_ = std::min(most, 2 * floats);
      floats_ = device.Allocate(capacity_);
    }
    return data();
  }
  float* data() const { return floats_.get(); }

 private:
  DeviceFloats floats_;
  int64_t capacity_ = 0;
};

}  // namespace peertrain
