// What a spaCy config asks for, checked and typed.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "config/overrides.h"
#include "config/series.h"
#include "corpus/corpus.h"
#include "spacy_io/pipeline_layout.h"

namespace peertrain::trainer {

struct CorpusConfig {
  std::string path;
  // The key that the path came from, such as "paths.train".
  std::string path_key;
  CorpusOptions options;
};

struct BatcherConfig {
  enum class Kind { kWords, kSequence, kPadded };

  Kind kind = Kind::kWords;
  // In words, documents or padded words, by kind.
  Series size;
  double tolerance = 0;
  bool discard_oversize = false;
  // How many documents kPadded sorts at a time.
  int64_t buffer = 1;
};

struct OptimizerConfig {
  // Otherwise SGD.
  bool adam = true;
  Series learn_rate;
  double beta1 = 0;
  double beta2 = 0;
  double epsilon = 0;
  double l2 = 0;
  bool l2_is_weight_decay = true;
  double grad_clip = 0;
  // What is evaluated and saved is a running average of the weights.
  bool use_averages = false;
};

// By the name of a score, such as "ents_f". They are above 0, and sum to 1.
using ScoreWeights = std::map<std::string, double>;

struct TrainingConfig {
  CorpusConfig train;
  CorpusConfig dev;
  uint64_t seed = 0;
  double dropout = 0;
  int64_t accumulate_gradient = 1;
  // These count batches. In the first two, 0 is no limit.
  int64_t max_steps = 0;
  int64_t patience = 0;
  int64_t eval_frequency = 1;
  // 0 is no limit; so is -1, which also keeps all but a small corpus on disk.
  int64_t max_epochs = 0;
  BatcherConfig batcher;
  OptimizerConfig optimizer;
  ScoreWeights score_weights;
};

// What a job starts from besides sourced components. Each string may be empty.
struct InitializeConfig {
  std::string vectors;
  // The pipelines that spacy.copy_from_base_model.v1 names.
  std::string base_tokenizer;
  std::string base_vocab;
  // A file of weights for this one of the layout's encoders.
  std::string init_tok2vec;
  int pretrained_encoder = -1;
  // These come before those of the data. If there are categories, no others are learned.
  Labels labels;
};

// What [pretraining] has that [training] has not. 0 is for not set.
struct PretrainingConfig {
  // Shorter documents are left out.
  int64_t min_length = 0;
  // In batches, and in epochs.
  int64_t save_every = 0;
  int64_t save_epoch = 0;
};

struct Config {
  PipelineLayout layout;
  TrainingConfig training;
  InitializeConfig initialize;
  PretrainingConfig pretraining;
  // For the saved pipeline: with overrides and defaults, and with its references kept.
  std::string filled_text;
  // The same with static vectors switched off in the new encoders, for when there are none.
  std::string filled_text_without_vectors;
  // Every value that bears on the result, by path. File names are not among them.
  std::map<std::string, std::string> values;
  std::vector<std::string> warnings;
};

absl::StatusOr<Config> LoadConfig(const std::string& file, const std::vector<Override>& overrides);
// For `peertrain pretrain`: the layout has one encoder and the objective's head, and `training` has
// the settings of [pretraining], with no dev corpus.
absl::StatusOr<Config> LoadPretrainingConfig(const std::string& file,
                                             const std::vector<Override>& overrides);

// In these two, `text` is the content of `file`.
absl::StatusOr<Config> ParseConfig(const std::string& file, const std::string& text,
                                   const std::vector<Override>& overrides);
// For a trained pipeline: reads only what its predictions depend on.
absl::StatusOr<PipelineLayout> ParsePipelineLayout(const std::string& file,
                                                   const std::string& text);

}  // namespace peertrain::trainer
