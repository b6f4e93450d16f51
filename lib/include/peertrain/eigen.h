#pragma once

#include <Eigen/Core>

#include "peertrain/tensor.h"

namespace peertrain {

using Matrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// The view's own memory as a matrix, without a copy.
inline Eigen::Map<Matrix> AsMatrix(TensorView<float> view) {
  return {view.data(), view.rows(), view.cols()};
}
inline Eigen::Map<const Matrix> AsMatrix(TensorView<const float> view) {
  return {view.data(), view.rows(), view.cols()};
}

}  // namespace peertrain
