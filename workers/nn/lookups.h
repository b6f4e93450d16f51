#pragma once

#include <cstdint>
#include <vector>

#include "nn/buffer.h"
#include "nn/device.h"

namespace peertrain::trainer {

// Lookups as the host prepares them.
struct HostLookups {
  // [rows, per_row]
  std::vector<int32_t> indices;
  int per_row = 1;
  // As Lookups::order, or empty where nothing needs it.
  std::vector<int32_t> order;
  // Sort's working memory.
  std::vector<int32_t> bin_starts;

  int64_t rows() const { return static_cast<int64_t>(indices.size()) / per_row; }
  // Fills `order`.
  void Sort();
};

// Their copy on a device.
class LookupBuffer {
 public:
  explicit LookupBuffer(Device& device) : indices_(device), order_(device) {}

  void Upload(const HostLookups& host) {
    indices_.Upload(host.indices, host.per_row);
    order_.Upload(host.order);
  }
  Lookups view() const { return {indices_.view(), order_.data()}; }

 private:
  Buffer<int32_t> indices_;
  Buffer<int32_t> order_;
};

}  // namespace peertrain::trainer
