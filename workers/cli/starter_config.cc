#include "cli/starter_config.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "config/wording.h"
#include "text/rule_source.h"
#include "text/unicode.h"

namespace peertrain::trainer {
namespace {

constexpr char kOpening[] =
    R"(# Any value here can be changed on the command line, as in --paths.train train.jsonl.

[paths]
train = null
dev = null
vectors = <vectors>

[system]
seed = 0
gpu_allocator = null

[nlp]
lang = "<lang>"
pipeline = ["<pipeline>"]
batch_size = 1000

[components]
)";

constexpr char kEncoder[] = R"(
[components.tok2vec]
factory = "tok2vec"

[components.tok2vec.model]
@architectures = "spacy.Tok2Vec.v2"

[components.tok2vec.model.embed]
@architectures = "spacy.MultiHashEmbed.v2"
width = ${components.tok2vec.model.encode.width}
attrs = ["NORM", "PREFIX", "SUFFIX", "SHAPE"]
rows = [5000, 1000, 2500, 2500]
# paths.vectors are used only if this is true.
include_static_vectors = <has_vectors>

[components.tok2vec.model.encode]
@architectures = "spacy.MaxoutWindowEncoder.v2"
width = <width>
depth = <depth>
window_size = 1
maxout_pieces = 3
)";

constexpr char kNerModel[] = R"(@architectures = "spacy.TransitionBasedParser.v2"
state_type = "ner"
extra_state_tokens = false
hidden_width = 64
maxout_pieces = 2
use_upper = true
)";

constexpr char kBagOfWords[] = R"(@architectures = "spacy.TextCatBOW.v3"
exclusive_classes = <exclusive>
ngram_size = 1
length = 262144
no_output_layer = false
)";

constexpr char kListener[] = R"(
[components.<name>.model.tok2vec]
@architectures = "spacy.Tok2VecListener.v1"
width = ${components.tok2vec.model.encode.width}
)";

constexpr char kClosing[] = R"(
[corpora]

[corpora.train]
@readers = "spacy.Corpus.v1"
path = ${paths.train}

[corpora.dev]
@readers = "spacy.Corpus.v1"
path = ${paths.dev}

[training]
seed = ${system.seed}
gpu_allocator = ${system.gpu_allocator}
dropout = 0.1
# Training ends at the first of these three. 0 is no limit.
max_steps = 20000
max_epochs = 0
patience = 1600
eval_frequency = 200

[training.optimizer]
@optimizers = "Adam.v1"
learn_rate = 0.001
# Evaluates and saves running averages of the weights, which raises an NER's F.
use_averages = <averages>

[training.batcher]
@batchers = "spacy.batch_by_words.v1"
discard_oversize = false
tolerance = 0.2

[training.batcher.size]
@schedules = "compounding.v1"
start = 100
stop = 1000
compound = 1.001

[initialize]
vectors = ${paths.vectors}
)";

bool NeedsEncoder(const std::string& name, bool for_accuracy) {
  return for_accuracy || !name.starts_with("textcat");
}

std::string ComponentSections(const std::string& name, bool for_accuracy) {
  std::string text = "\n[components.<name>]\nfactory = \"<name>\"\n";
  if (name == "tagger" || name == "morphologizer") text += "label_smoothing = 0.05\n";
  text += "\n[components.<name>.model]\n";
  if (name == "ner") {
    text += kNerModel;
  } else if (!name.starts_with("textcat")) {
    text += "@architectures = \"spacy.Tagger.v2\"\n";
  } else {
    if (for_accuracy) {
      text += "@architectures = \"spacy.TextCatEnsemble.v2\"\n";
      text += "\n[components.<name>.model.linear_model]\n";
    }
    text += kBagOfWords;
  }
  if (NeedsEncoder(name, for_accuracy)) text += kListener;
  return absl::StrReplaceAll(
      text, {{"<name>", name}, {"<exclusive>", name == "textcat" ? "true" : "false"}});
}

absl::Status CheckComponents(const std::vector<std::string>& names) {
  const std::vector<std::string> known(std::begin(kStarterComponents),
                                       std::end(kStarterComponents));
  if (names.empty()) return BadInput("--pipeline names nothing to train: ", Suggest("", known));
  for (const std::string& name : names) {
    if (std::ranges::count(known, name) == 0) {
      return BadInput("--pipeline: peertrain does not train ", Excerpt(name), ": ",
                      Suggest(name, known));
    }
    if (std::ranges::count(names, name) > 1) return BadInput("--pipeline has ", name, " twice");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> VectorsValue(const std::string& source) {
  if (source.empty()) return "null";
  // spaCy reads a value several times over, and no escape lasts through that.
  const auto is_unsafe = [](char c) { return absl::ascii_iscntrl(c) || c == '$'; };
  if (!IsValidUtf8(source) || std::ranges::any_of(source, is_unsafe)) {
    return BadInput("--vectors ", Excerpt(source), " cannot stand in a config, which takes no $, ",
                    "control character or invalid UTF-8: give the file another name");
  }
  return absl::StrCat("\"", absl::StrReplaceAll(source, {{"\\", "\\\\"}, {"\"", "\\\""}}), "\"");
}

}  // namespace

absl::StatusOr<std::string> StarterConfig(const StarterChoices& choices) {
  if (const absl::Status known = CheckLanguage(choices.lang); !known.ok()) {
    return BadInput("--lang: ", known.message());
  }
  RETURN_IF_ERROR(CheckComponents(choices.components));
  ASSIGN_OR_RETURN(const std::string vectors, VectorsValue(choices.vectors));

  std::vector<std::string> pipeline = choices.components;
  std::string text = kOpening;
  if (std::ranges::any_of(
          pipeline, [&](const auto& name) { return NeedsEncoder(name, choices.for_accuracy); })) {
    pipeline.insert(pipeline.begin(), "tok2vec");
    text += kEncoder;
  } else if (!choices.vectors.empty()) {
    return BadInput("a bag of words makes no use of --vectors: add --optimize accuracy");
  }
  for (const std::string& name : choices.components) {
    text += ComponentSections(name, choices.for_accuracy);
  }
  return absl::StrReplaceAll(
      text + kClosing, {{"<lang>", choices.lang},
                        {"<pipeline>", absl::StrJoin(pipeline, "\", \"")},
                        {"<vectors>", vectors},
                        {"<averages>", std::ranges::count(pipeline, "ner") > 0 ? "true" : "false"},
                        {"<has_vectors>", choices.vectors.empty() ? "false" : "true"},
                        {"<width>", choices.for_accuracy ? "256" : "96"},
                        {"<depth>", choices.for_accuracy ? "8" : "4"}});
}

}  // namespace peertrain::trainer
