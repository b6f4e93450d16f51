#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "config/config.h"
#include "corpus/corpus.h"
#include "peertrain/model.h"
#include "spacy_io/moves.h"
#include "text/lexicon.h"
#include "text/rule_source.h"
#include "training/pieces.h"

namespace peertrain::trainer {

// A job's corpora. Every worker reads all of both.
struct TrainingData {
  ChosenRules rules;
  Lexicon lexicon;
  StoredCorpus train;
  StoredCorpus dev;
  // Of the training documents.
  Pieces pieces;
  // The model's labels, and after them those that only the dev data has.
  Labels labels;
  Moves moves;
};

struct LoadOptions {
  // The value of --max-memory, or 0.
  int64_t max_memory = 0;
  int batches_per_update = 1;
};

// `tokenizer_dir` is the value of --tokenizer, or empty.
absl::StatusOr<TrainingData> LoadTrainingData(const Config& config,
                                              const std::string& tokenizer_dir,
                                              const LoadOptions& options = {});

// Has the join refuse a worker that read other data.
void SetFacts(const TrainingData& data, Model& model);

// Prints the tokenizer, the corpora and the labels, and warns of what was lost from them.
void PrintData(const TrainingData& data, const TrainingConfig& training);

}  // namespace peertrain::trainer
