#pragma once

#include <utility>

#include "nn/buffer.h"

namespace peertrain::trainer {

// A sum on the device that loss kernels add to, so that the host waits for it only once.
class LossSum {
 public:
  explicit LossSum(Device& device) : device_(device) {}

  // The two arguments of the next such kernel.
  Write NextWrite() { return std::exchange(started_, true) ? Write::kAdd : Write::kOverwrite; }
  double* total() { return total_.Resize(1).data; }

  // Waits for the sum, and begins a new one.
  double Take() {
    double loss = 0;
    if (std::exchange(started_, false)) device_.Download(total(), sizeof(loss), &loss);
    return loss;
  }

 private:
  Device& device_;
  Buffer<double> total_{device_};
  bool started_ = false;
};

}  // namespace peertrain::trainer
