#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "nn/device.h"

namespace peertrain::trainer {

// Working memory on a device. It only grows, so that batches soon stop allocating.
template <typename T>
class Buffer {
 public:
  explicit Buffer(Device& device) : device_(device) {}
  Buffer(Buffer&& other) noexcept
      : device_(other.device_),
        view_(std::exchange(other.view_, {})),
        capacity_(std::exchange(other.capacity_, 0)) {}
  ~Buffer() { device_.Free(view_.data); }

  // The contents are undefined afterwards.
  MatrixView<T> Resize(int64_t rows, int64_t cols = 1) {
    const int64_t size = rows * cols;
    if (size > capacity_ || view_.data == nullptr) {
      // The first size may be the largest, asked for ahead. One that has grown will grow again.
      capacity_ = size + (view_.data != nullptr ? size / 4 : 0) + 1;
      device_.Free(std::exchange(view_.data, nullptr));
      view_.data = static_cast<T*>(device_.Allocate(capacity_ * sizeof(T)));
    }
    view_ = {view_.data, rows, cols};
    return view_;
  }

  MatrixView<T> Upload(const std::vector<T>& host, int64_t cols = 1) {
    Resize(static_cast<int64_t>(host.size()) / cols, cols);
    device_.Upload(host.data(), host.size() * sizeof(T), view_.data);
    return view_;
  }

  void Download(std::vector<T>& host) const {
    host.resize(span().size());
    device_.Download(view_.data, host.size() * sizeof(T), host.data());
  }

  // As last resized.
  MatrixView<T> view() const { return view_; }
  std::span<T> span() const { return {view_.data, static_cast<size_t>(view_.rows * view_.cols)}; }
  T* data() const { return view_.data; }

 private:
  Device& device_;
  MatrixView<T> view_;
  int64_t capacity_ = 0;
};

}  // namespace peertrain::trainer
