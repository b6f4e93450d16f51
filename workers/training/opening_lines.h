#pragma once

#include <cstdint>

#include "training/training_loop.h"

namespace peertrain::trainer {

// What was settled before the join, and is not among the TrainingParts.
struct Setup {
  int64_t parameters = 0;
  int64_t reserved_gpu_bytes = 0;
  // Whether the job goes on from a checkpoint.
  bool inherited = false;
  bool suits_word_dropout = false;
};

// Tells of the workers, the model, the data and the settings, with their warnings.
void PrintOpeningLines(const TrainingParts& parts, const Setup& setup);

}  // namespace peertrain::trainer
