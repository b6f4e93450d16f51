#include "config/training_sections.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "config/score_weights.h"
#include "config/wording.h"
#include "corpus/scorer.h"

namespace peertrain::trainer {
namespace {

CorpusConfig ReadAnnotatedCorpus(ConfigReader& reader, Section& training, const std::string& key,
                                 const ModelSpec& spec) {
  std::optional<Section> section;
  CorpusConfig corpus = OpenCorpus(reader, training, key, section);
  if (!section) return corpus;
  section->Choice("@readers", {"spacy.Corpus.v1"});
  corpus.options.gold_preproc = section->Bool("gold_preproc", false);
  section->RefuseIfSet("augmenter", "augmenters");
  WantAnnotation(spec, corpus.options);
  return corpus;
}

// Their annotation could reach a model only through attributes that peertrain does not embed.
void ReadAnnotating(Section& training, const PipelineLayout& layout) {
  for (const std::string& name : training.Strings("annotating_components")) {
    const auto found = std::find_if(layout.components.begin(), layout.components.end(),
                                    [&](const Component& other) { return other.name == name; });
    if (found == layout.components.end()) {
      training.Fail("annotating_components",
                    absl::StrCat("names ", Excerpt(name), ", which nlp.pipeline lacks: remove it"));
    } else if (!found->only_encodes()) {  // Listeners see its output in any case.
      training.Warn(
          "annotating_components",
          absl::StrCat("names ", Excerpt(name),
                       ", which has no effect: peertrain sets no annotations in training"));
    }
  }
}

void ReadLogger(Section logger) {
  const std::string name = logger.LocalString("@loggers");
  const bool is_console = name == "spacy.ConsoleLogger.v1" || name == "spacy.ConsoleLogger.v2" ||
                          name == "spacy.ConsoleLogger.v3" || name == "spacy-ray.ConsoleLogger.v1";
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

}  // namespace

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
  optimizer.use_averages = section.Bool("use_averages", true);
  return optimizer;
}

CorpusConfig OpenCorpus(ConfigReader& reader, Section& holder, const std::string& key,
                        std::optional<Section>& section) {
  const std::string place = holder.String(key);
  if (!reader.HasSection(place)) {
    holder.Fail(key, absl::StrCat("is ", Excerpt(place),
                                  R"(, which is no section: name one, such as "corpora.train")"));
    return {};
  }
  section = reader.Open(place);
  CorpusConfig corpus;
  corpus.path_key = section->Source("path");
  if (section->IsSet("path")) corpus.path = section->LocalString("path");
  if (corpus.path.empty()) {
    section->Fail("path", absl::StrCat("is not set: give --", corpus.path_key, " FILE"));
  }
  corpus.options.max_length = section->Integer("max_length", 0, kMaxCount, 0);
  corpus.options.limit = section->Integer("limit", 0, kMaxCount, 0);
  return corpus;
}

TrainingConfig ReadTrainingSections(ConfigReader& reader, const PipelineLayout& layout) {
  Section section = reader.Open("training");
  TrainingConfig training;
  training.train = ReadAnnotatedCorpus(reader, section, "train_corpus", layout.spec);
  training.dev = ReadAnnotatedCorpus(reader, section, "dev_corpus", layout.spec);
  training.seed = section.Integer("seed", 0, kMaxCount);
  training.dropout = section.Number("dropout", kDropoutBounds);
  training.accumulate_gradient = section.Integer("accumulate_gradient", 1, kMaxCount);
  training.max_steps = section.Integer("max_steps", 0, kMaxCount);
  training.max_epochs = section.Integer("max_epochs", -1, kMaxCount);
  training.patience = section.Integer("patience", 0, kMaxCount);
  training.eval_frequency = section.Integer("eval_frequency", 1, kMaxCount);
  training.batcher = ReadBatcher(section.Open("batcher"));
  training.optimizer = ReadOptimizer(section.Open("optimizer"));
  training.score_weights = ReadScoreWeights(section, layout.spec);
  ReadLogger(section.Open("logger"));

  section.Ignore("gpu_allocator");
  section.RefuseIfSet("before_update", "Python callbacks");
  section.RefuseIfSet("before_to_disk", "Python callbacks");
  ReadAnnotating(section, layout);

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
