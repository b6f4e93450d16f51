#pragma once

#include <omp.h>

namespace peertrain::trainer {

// Keeps oneDNN on the calling thread while it lives. Left alone, it would start one on every core.
class OneThread {
 public:
  OneThread() { omp_set_num_threads(1); }
  OneThread(const OneThread&) = delete;
  OneThread& operator=(const OneThread&) = delete;
  ~OneThread() { omp_set_num_threads(before_); }

 private:
  int before_ = omp_get_max_threads();
};

}  // namespace peertrain::trainer
