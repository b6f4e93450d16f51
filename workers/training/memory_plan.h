// The memory of a worker that trains a transformer, and the choices that keep it within a budget.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <utility>

#include "nn/transformer.h"

namespace peertrain::trainer {

// In bytes, at the peak: of the host's memory, or on a GPU of the GPU's.
struct MemoryPlan {
  TransformerBudget choice;
  // 0 for none.
  int64_t budget = 0;
  // Otherwise it is what was free.
  bool budget_given = false;
  // Whether the budget made the passes shorter than by default.
  bool shortened = false;

  int64_t parameters = 0;
  int64_t gradients = 0;
  int64_t optimizer = 0;
  int64_t recovery = 0;
  int64_t activations = 0;
  // For peers' gradients, products and saving.
  int64_t buffers = 0;
  // With the tokenizer and the corpora.
  int64_t program = 0;
  // The part of the recovery copies that is not in the above.
  int64_t recovery_elsewhere = 0;

  std::array<std::pair<const char*, int64_t>, 7> parts() const {
    return {{{"parameters", parameters},
             {"gradients", gradients},
             {"optimizer_shard", optimizer},
             {"recovery_copy", recovery},
             {"activations", activations},
             {"buffers", buffers},
             {"program", program}}};
  }
  int64_t total() const {
    int64_t sum = 0;
    for (const auto& [name, bytes] : parts()) sum += bytes;
    return sum;
  }
};

}  // namespace peertrain::trainer
