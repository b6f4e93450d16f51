#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace peertrain {

using Shape = std::vector<int64_t>;

// A row-major tensor seen as a matrix: the first dimension by all the others, or one row when it
// has a single dimension. Owns nothing. <peertrain/eigen.h> turns it into an Eigen map.
template <typename T>
class TensorView {
 public:
  TensorView() = default;
  TensorView(T* data, int64_t rows, int64_t cols) : data_(data), rows_(rows), cols_(cols) {}

  T* data() const { return data_; }
  int64_t rows() const { return rows_; }
  int64_t cols() const { return cols_; }
  int64_t size() const { return rows_ * cols_; }

  T* begin() const { return data_; }
  T* end() const { return data_ + size(); }
  T& operator[](int64_t index) const { return data_[index]; }
  std::span<T> row(int64_t index) const {
    return {data_ + index * cols_, static_cast<size_t>(cols_)};
  }

 private:
  T* data_ = nullptr;
  int64_t rows_ = 0;
  int64_t cols_ = 0;
};

}  // namespace peertrain
