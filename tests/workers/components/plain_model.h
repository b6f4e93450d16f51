#pragma once

#include <vector>

#include "nn/dropout.h"
#include "schema/doc.h"
#include "support/ner_sizes.h"

namespace peertrain::trainer {

// The network as spaCy defines it, written a second time: in doubles, one doc and one state at a
// time, on tensors in spaCy's shapes. It has no dropout but that of the NER's hidden vector.
struct PlainModel {
  struct Result {
    std::vector<Entity> entities;
    // Its gradient is what training follows.
    double objective = 0;
    double reported_loss = 0;
  };

  // With `forced`, each state follows from the gold tags and not from the model's choices.
  Result Run(const Doc& doc, Dropout hidden_dropout, bool forced) const;

  NerSizes spec;
  std::vector<Tag> classes;
  WordTable words;
  SpacyTensors tensors;
};

}  // namespace peertrain::trainer
