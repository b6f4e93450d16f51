#pragma once

#include <vector>

#include "support/synthetic_docs.h"

namespace peertrain::gpu_check {

struct Workload {
  const char* description;
  trainer::NerSizes spec;
  double learn_rate;
  // Docs have from half to one and a half times as many.
  int doc_words;
  int docs;
  // Batches of one doc, over which the loss must fall.
  int learning_batches;
  // As a share of the first batch's loss. Learning only that most words are O leaves about 0.3.
  double most_loss_left;
  // The words in each size of batch whose speed is measured. Each is a number of whole docs.
  std::vector<int> batch_words;
  // For each size: twice this long is measured, after this long of warming up.
  double seconds;
  bool large_kernel_checks;
};

// With spaCy's quickstart config, a batch is most often one doc of about 260 words.
inline Workload ReferenceWorkload() {
  return {.description = "the reference model",
          .spec = trainer::synthetic::ReferenceSpec(),
          .learn_rate = 0.001,
          .doc_words = 260,
          .docs = 2000,
          .learning_batches = 200,
          .most_loss_left = 0.05,
          .batch_words = {260, 1000, 10000, 100000},
          .seconds = 1,
          .large_kernel_checks = true};
}

inline Workload TinyWorkload() {
  return {.description = "a tiny model",
          .spec = {.attrs = {"ORTH", "SHAPE"},
                   .rows = {50, 100},
                   .width = 12,
                   .depth = 1,
                   .maxout_pieces = 2,
                   .hidden_width = 8},
          .learn_rate = 0.03,
          .doc_words = 24,
          .docs = 40,
          .learning_batches = 24,
          .most_loss_left = 0.5,
          .batch_words = {24, 96},
          .seconds = 0,
          .large_kernel_checks = false};
}

}  // namespace peertrain::gpu_check
