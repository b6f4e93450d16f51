#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "nn/device.h"
#include "nn/params.h"

namespace peertrain::trainer {

// An embedding table without a vocabulary: a feature's vector is the sum of the four rows that
// its hash picks.
class HashEmbed {
 public:
  static constexpr int kRowsPerFeature = 4;

  // `index` is the table's place among the encoder's, which names it and seeds its hash.
  HashEmbed(Device& device, Model& model, int index, int rows, int width, ParamOptions options,
            const std::string& prefix = "");

  Param param() const { return table_; }
  std::array<uint32_t, kRowsPerFeature> RowsOf(uint64_t feature) const;

  // `lookups` holds RowsOf each feature, and must hold still until Backward.   y: [features, width]
  void Forward(ParamValues& params, Lookups lookups, Dropout dropout, Matrix y);
  void Backward(ParamGradients& params, ConstMatrix dy);

 private:
  Device& device_;
  uint32_t seed_;
  int rows_;
  int width_;
  Param table_;
  Lookups lookups_;
  Dropout dropout_;
};

}  // namespace peertrain::trainer
