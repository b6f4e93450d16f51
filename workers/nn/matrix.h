#pragma once

#include <concepts>
#include <cstdint>

namespace peertrain::trainer {

// A row-major view of a device's memory. Only kernels may look behind `data`.
template <typename T>
struct MatrixView {
  T* data = nullptr;
  int64_t rows = 0;
  int64_t cols = 0;
  // From one row to the next. Rows overlap when it is less than `cols`.
  int64_t stride = cols;

  constexpr T* row(int64_t index) const { return data + index * stride; }
  MatrixView Rows(int64_t first, int64_t count) const { return {row(first), count, cols, stride}; }
  MatrixView Cols(int64_t first, int64_t count) const {
    return {data + first, rows, count, stride};
  }

  // Without `margin` rows at either end.
  MatrixView Trim(int64_t margin) const { return Rows(margin, rows - 2 * margin); }

  // Each row of Trim(margin) together with its `margin` neighbours on either side, with no copy.
  // Requires stride == cols.
  MatrixView Windows(int64_t margin) const {
    return {data, rows - 2 * margin, (2 * margin + 1) * cols, cols};
  }

  // A template, because nvcc warns of a conversion from a const view to itself.
  template <std::same_as<const T> Const>
  operator MatrixView<Const>() const {  // NOLINT(google-explicit-constructor)
    return {data, rows, cols, stride};
  }
};

using Matrix = MatrixView<float>;
using ConstMatrix = MatrixView<const float>;
using Indices = MatrixView<int32_t>;
using ConstIndices = MatrixView<const int32_t>;

}  // namespace peertrain::trainer
