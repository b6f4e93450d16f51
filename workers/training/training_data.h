#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "config/config.h"
#include "corpus/corpus.h"
#include "peertrain/model.h"
#include "text/lexicon.h"
#include "training/pieces.h"
#include "training/starting_point.h"

namespace peertrain::trainer {

// A job's corpora, and the pipeline that they and the config make. Every worker reads all of it.
struct TrainingData {
  // All that is saved but the performance. Its tensors are those to start from, and its labels are
  // the heads' and then those that only the dev data has.
  Pipeline pipeline;
  StartNotes notes;
  TransformerWeights transformer;
  Lexicon lexicon;
  StoredCorpus train;
  StoredCorpus dev;
  // Of the training documents.
  Pieces pieces;

  const ModelSpec& spec() const { return pipeline.layout.spec; }
  // Then there is no dev corpus.
  bool pretrains() const { return spec().Find(HeadKind::kPretraining) != nullptr; }
};

struct LoadOptions {
  // The value of --max-memory, or 0.
  int64_t max_memory = 0;
  int batches_per_update = 1;
  int workers = 1;
};

// `tokenizer_dir` is the value of --tokenizer, or empty.
absl::StatusOr<TrainingData> LoadTrainingData(const Config& config,
                                              const std::string& tokenizer_dir,
                                              const LoadOptions& options = {});

// Has the join refuse a worker that read other data.
void SetFacts(const TrainingData& data, Model& model);

// Prints the tokenizer, corpora, vectors and labels, and warns of what was lost from them.
void PrintData(const TrainingData& data, const TrainingConfig& training);

}  // namespace peertrain::trainer
