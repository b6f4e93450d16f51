#pragma once

#include <cstdint>
#include <vector>

#include "nn/buffer.h"

namespace peertrain::trainer {

// SparseRows as the host prepares them.
struct HostSparseRows {
  std::vector<int32_t> starts = {0};
  std::vector<int32_t> columns;
  std::vector<float> values;

  // For a matrix of this many columns. Each row's entries are in the order of their columns.
  HostSparseRows Transposed(int64_t cols) const;
};

// Their copy on a device.
class SparseRowsBuffer {
 public:
  explicit SparseRowsBuffer(Device& device) : starts_(device), columns_(device), values_(device) {}

  SparseRows Upload(const HostSparseRows& host) {
    return {starts_.Upload(host.starts).data, columns_.Upload(host.columns).data,
            values_.Upload(host.values).data};
  }

 private:
  Buffer<int32_t> starts_;
  Buffer<int32_t> columns_;
  Buffer<float> values_;
};

}  // namespace peertrain::trainer
