// What a job takes from other files than its corpora: trained components, vectors, the tokenizer
// and pretrained weights.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "config/config.h"
#include "spacy_io/pipeline.h"
#include "text/lexicon.h"
#include "text/rule_source.h"
#include "training/transformer_weights.h"

namespace peertrain::trainer {

// For the opening lines.
struct StartNotes {
  std::string tokenizer;
  // Where the vectors are from, or empty.
  std::string vectors;
  std::vector<std::string> trained_parts;
  std::vector<std::string> warnings;
};

struct StartingPoint {
  // Its heads know only the labels that they were trained with, and new ones none.
  Pipeline pipeline;
  NormTable norms;
  StartNotes notes;
  TransformerWeights transformer;
};

// `tokenizer_dir` is the value of --tokenizer, or empty.
absl::StatusOr<StartingPoint> LoadStartingPoint(const Config& config,
                                                const std::string& tokenizer_dir);

// Has the pipeline keep its strings, once its labels are final.
absl::Status KeepStrings(const Config& config, Pipeline& pipeline);

}  // namespace peertrain::trainer
