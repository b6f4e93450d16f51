// Says early in a job why its GPUs are not used well, and which setting mends that.
#pragma once

#include <cstdint>
#include <string>

namespace peertrain::trainer {

// One batch on one worker, in seconds.
struct BatchTimes {
  int64_t words = 0;
  // From the end of its last batch, without any pause: the exchange and the optimizer.
  double wait = 0;
  double compute = 0;
  // The part of `compute` in which the GPU ran kernels.
  double busy = 0;
};

// Reads no clock. Advice is empty when there is none.
class GpuAdvice {
 public:
  // `words_per_size` is how many words one unit of training.batcher.size stands for.
  GpuAdvice(int workers, int64_t corpus_words, double words_per_size)
      : workers_(workers), corpus_words_(corpus_words), words_per_size_(words_per_size) {}

  // What is plain before the first batch.
  std::string AtStart(int64_t mean_batch_words);
  // Speaks at most once, when it has seen enough batches.
  std::string AfterBatch(const BatchTimes& times);

 private:
  std::string Mend(double words) const;

  int workers_;
  int64_t corpus_words_;
  double words_per_size_;
  bool said_small_ = false;
  int64_t batches_ = 0;
  BatchTimes total_;
};

}  // namespace peertrain::trainer
