#include "config/training_sections.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "config/wording.h"

namespace peertrain::trainer {
namespace {

CorpusConfig ReadCorpusSection(ConfigReader& reader, Section& training, const std::string& key) {
  const std::string place = training.String(key);
  if (!reader.HasSection(place)) {
    training.Fail(key, absl::StrCat("is ", Excerpt(place),
                                    R"(, which is no section: name one, such as "corpora.train")"));
    return {};
  }
  Section section = reader.Open(place);
  section.Choice("@readers", {"spacy.Corpus.v1"});
  CorpusConfig corpus;
  corpus.path_key = section.Source("path");
  if (section.IsSet("path")) corpus.path = section.LocalString("path");
  if (corpus.path.empty()) {
    section.Fail("path", absl::StrCat("is not set: give --", corpus.path_key, " FILE.spacy"));
  }
  corpus.options.max_length = section.Integer("max_length", 0, kMaxCount, 0);
  corpus.options.limit = section.Integer("limit", 0, kMaxCount, 0);
  corpus.options.gold_preproc = section.Bool("gold_preproc", false);
  section.RefuseIfSet("augmenter", "augmenters");
  return corpus;
}

BatcherConfig ReadBatcher(Section section) {
  const std::string name = section.Choice(
      "@batchers",
      {"spacy.batch_by_words.v1", "spacy.batch_by_sequence.v1", "spacy.batch_by_padded.v1"});
  BatcherConfig batcher;
  batcher.size = ReadSeries(section, "size");
  if (batcher.size(0) < 1) section.Fail("size", "starts below 1: make it 1 or more");
  section.RefuseIfSet("get_length", "Python callbacks");
  if (name == "spacy.batch_by_sequence.v1") {
    batcher.kind = BatcherConfig::Kind::kSequence;
    return batcher;
  }
  batcher.discard_oversize = section.Bool("discard_oversize");
  if (name == "spacy.batch_by_padded.v1") {
    batcher.kind = BatcherConfig::Kind::kPadded;
    batcher.buffer = section.Integer("buffer", 1, kMaxCount);
  } else {
    batcher.tolerance = section.Number("tolerance", kNotNegative);
  }
  return batcher;
}

OptimizerConfig ReadOptimizer(Section section) {
  OptimizerConfig optimizer;
  optimizer.adam = section.Choice("@optimizers", {"Adam.v1", "SGD.v1"}) == "Adam.v1";
  optimizer.learn_rate = ReadSeries(section, "learn_rate");
  if (optimizer.adam) {
    constexpr Bounds kDecay{1e-30, 1 - 1e-12, "above 0 and below 1"};
    optimizer.beta1 = section.Number("beta1", kDecay, 0.9);
    optimizer.beta2 = section.Number("beta2", kDecay, 0.999);
    optimizer.epsilon = section.Number("eps", kPositive, 1e-8);
  }
  optimizer.l2 = section.Number("L2", kNotNegative, 0);
  optimizer.l2_is_weight_decay = section.Bool("L2_is_weight_decay", true);
  optimizer.grad_clip = section.Number("grad_clip", kNotNegative, 1);
  if (section.Bool("use_averages", true)) {
    section.Fail("use_averages",
                 "is on, but this version lacks averaged weights: set use_averages = false");
  }
  return optimizer;
}

ScoreWeights ReadScoreWeights(Section& training) {
  Section section = training.Open("score_weights");
  const std::vector<std::string> names = {"ents_p", "ents_r", "ents_f"};
  std::map<std::string, double> weights = {{"ents_f", 1}};
  for (const std::string& key : section.Keys()) {
    section.Ignore(key);
    weights[key] = section.IsSet(key) ? section.Number(key, kNotNegative) : 0;
    if (weights[key] > 0 && std::find(names.begin(), names.end(), key) == names.end()) {
      section.Fail(key, absl::StrCat("is no score that can be weighted: ", Suggest(key, names)));
    }
  }
  const double sum = weights["ents_p"] + weights["ents_r"] + weights["ents_f"];
  if (sum == 0) {
    training.Fail("score_weights", "are all zero, so no model would be best: set ents_f = 1.0");
    return {};
  }
  return {.precision = weights["ents_p"] / sum,
          .recall = weights["ents_r"] / sum,
          .f_score = weights["ents_f"] / sum};
}

void ReadLogger(Section logger) {
  const std::string name = logger.LocalString("@loggers");
  const bool is_console = name == "spacy.ConsoleLogger.v1" || name == "spacy.ConsoleLogger.v2" ||
                          name == "spacy.ConsoleLogger.v3";
  constexpr char kInstead[] = ": see the table, and metrics.jsonl in the output folder";
  if (!is_console) {
    logger.Warn("@loggers",
                absl::StrCat("is ", Excerpt(name), ", which peertrain does not have", kInstead));
    for (const std::string& key : logger.Keys()) logger.Ignore(key);
    return;
  }
  for (const char* key : {"progress_bar", "console_output", "output_file"}) logger.Ignore(key);
  if (logger.IsSet("output_file")) {
    logger.Warn("output_file", absl::StrCat("is not written", kInstead));
  }
  if (!logger.Bool("console_output", true)) {
    logger.Warn("console_output", "has no effect: the table is always shown");
  }
}

void ReadInitialize(Section initialize) {
  initialize.Ignore("vectors");
  if (initialize.IsSet("vectors")) {
    initialize.Warn("vectors", "names vectors that the model does not use, so they are not loaded");
  }
  initialize.RefuseIfSet("init_tok2vec", "pretrained tok2vec weights");
  initialize.RefuseIfSet("vocab_data", "preset vocabularies");
  initialize.RefuseIfSet("lookups", "lookup tables");
  initialize.RefuseIfSet("tokenizer", "tokenizer settings, other than --tokenizer PIPELINE_DIR");
  initialize.RefuseIfSet("components", "preset labels, and reads them from the training data");
  initialize.RefuseIfSet("before_init", "Python callbacks");
  initialize.RefuseIfSet("after_init", "Python callbacks");
}

}  // namespace

TrainingConfig ReadTrainingSections(ConfigReader& reader, const PipelineLayout& layout) {
  Section section = reader.Open("training");
  TrainingConfig training;
  training.train = ReadCorpusSection(reader, section, "train_corpus");
  training.dev = ReadCorpusSection(reader, section, "dev_corpus");
  training.seed = section.Integer("seed", 0, kMaxCount);
  training.dropout = section.Number("dropout", {0, 1 - 1e-6, "from 0 to below 1"});
  training.accumulate_gradient = section.Integer("accumulate_gradient", 1, kMaxCount);
  training.max_steps = section.Integer("max_steps", 0, kMaxCount);
  training.max_epochs = section.Integer("max_epochs", -1, kMaxCount);
  training.patience = section.Integer("patience", 0, kMaxCount);
  training.eval_frequency = section.Integer("eval_frequency", 1, kMaxCount);
  training.batcher = ReadBatcher(section.Open("batcher"));
  training.optimizer = ReadOptimizer(section.Open("optimizer"));
  training.score_weights = ReadScoreWeights(section);
  ReadLogger(section.Open("logger"));

  section.Ignore("gpu_allocator");
  section.RefuseIfSet("frozen_components", "frozen components");
  section.RefuseIfSet("before_update", "Python callbacks");
  section.RefuseIfSet("before_to_disk", "Python callbacks");
  for (const std::string& name : section.Strings("annotating_components")) {
    if (name == layout.tok2vec_name) continue;  // The ner sees its output in any case.
    section.Fail("annotating_components",
                 absl::StrCat("names ", Excerpt(name),
                              ", but this version sets no annotations in training: remove it"));
  }
  ReadInitialize(reader.Open("initialize"));

  // Other corpora, such as pretraining's, are read only when something names them.
  Section corpora = reader.Open("corpora");
  for (const std::string& name : corpora.Keys()) {
    if (!corpora.IsSection(name)) continue;
    const std::string nearest = NearMiss(name, {"train", "dev"});
    if (nearest.empty() || nearest == name) corpora.Ignore(name);
  }
  return training;
}

}  // namespace peertrain::trainer
