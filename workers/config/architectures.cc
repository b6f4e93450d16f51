#include "config/architectures.h"

#include <algorithm>
#include <bit>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "text/lexicon.h"

namespace peertrain::trainer {
namespace {

constexpr int kMaxRows = 100'000'000;
constexpr int kMaxDepth = 256;
constexpr int kMaxWindow = 64;
constexpr int kMaxNgramSize = 16;
constexpr int kMaxBowLength = 1 << 26;

constexpr HeadKind kConfiguredKinds[] = {HeadKind::kNer,           HeadKind::kTagger,
                                         HeadKind::kMorphologizer, HeadKind::kSenter,
                                         HeadKind::kTextcat,       HeadKind::kTextcatMultilabel};

// An architecture's name ends in its version, a single digit.
int VersionOf(const std::string& architecture) { return architecture.back() - '0'; }

void RequireFlag(Section& section, const std::string& key, bool value, const std::string& feature) {
  if (section.Bool(key, value) == value) return;
  section.Fail(key, absl::StrCat("asks for ", feature, ", which peertrain lacks: set it to ",
                                 value ? "true" : "false"));
}

void ReadWindows(Section& section, EncoderSpec& spec) {
  spec.width = section.Integer("width", 1, kMaxWidth);
  spec.depth = section.Integer("depth", 1, kMaxDepth);
  spec.window_size = section.Integer("window_size", 0, kMaxWindow);
  spec.maxout_pieces = section.Integer("maxout_pieces", 1, kMaxPieces);
}

void ReadEmbed(Section embed, EncoderSpec& spec) {
  const std::string name =
      embed.Choice(kArchitectures, {"spacy.MultiHashEmbed.v2", "spacy.MultiHashEmbed.v1"});
  spec.unknown_takes_last_vector = VersionOf(name) == 1;
  RequireWidth(embed, spec.width);
  for (const std::string& attr : embed.Strings("attrs")) {
    spec.attrs.push_back(absl::AsciiStrToUpper(attr));
    const absl::Status known = CheckAttr(spec.attrs.back());
    if (!known.ok()) embed.Fail("attrs", absl::StrCat("cannot be used: ", known.message()));
  }
  for (const int64_t rows : embed.Integers("rows", 1, kMaxRows)) spec.rows.push_back(rows);
  if (spec.attrs.empty()) embed.Fail("attrs", R"(is empty: name at least one, such as "NORM")");
  if (spec.rows.size() != spec.attrs.size()) {
    embed.Fail("rows", absl::StrCat("has ", spec.rows.size(), " numbers for ", spec.attrs.size(),
                                    " attrs: give one for each"));
  }
  spec.static_vectors = embed.Bool("include_static_vectors");
}

void ReadHashEmbedCnn(Section& model, EncoderSpec& spec) {
  ReadWindows(model, spec);
  const int size = model.Integer("embed_size", 2, kMaxRows);
  spec.attrs = {"NORM"};
  spec.rows = {size};
  if (model.Bool("subword_features")) {
    spec.attrs.insert(spec.attrs.end(), {"PREFIX", "SUFFIX", "SHAPE"});
    spec.rows.resize(spec.attrs.size(), size / 2);
  }
  model.Ignore("pretrained_vectors");
  spec.static_vectors = model.IsSet("pretrained_vectors") && model.Bool("pretrained_vectors");
}

void ReadNer(Section& component, Section& model, Purpose purpose, NerSpec& spec) {
  spec.oracle_cut_size =
      component.Integer("update_with_oracle_cut_size", 0, 1'000'000'000, spec.oracle_cut_size);
  component.RefuseIfSet("moves", "custom transition systems");
  if (purpose == Purpose::kTrain) {
    component.RefuseIfSet("incorrect_spans_key", "learning from incorrect spans");
  }
  component.Ignore("incorrect_spans_key");

  model.Choice(kArchitectures,
               {"spacy.TransitionBasedParser.v2", "spacy.TransitionBasedParser.v1"});
  model.Choice("state_type", {"ner"});
  RequireFlag(model, "extra_state_tokens", false, "more state features");
  spec.use_upper = model.Bool("use_upper", true);
  spec.hidden_width = model.Integer("hidden_width", 1, kMaxWidth);
  spec.hidden_pieces = model.Integer("maxout_pieces", 1, kMaxPieces);
  if (!spec.use_upper && spec.hidden_pieces == 1) {
    model.Fail("maxout_pieces",
               "is 1, which without an upper layer asks for a ReLU on the scores, "
               "and peertrain lacks that: set it to 2");
  }
}

void ReadTagger(Section& component, Section& model, HeadSpec& head) {
  if (VersionOf(model.Choice(kArchitectures, {"spacy.Tagger.v2", "spacy.Tagger.v1"})) == 2) {
    model.Ignore("normalize");
  }
  // These two concern what earlier components have set, which spaCy sees to.
  component.Ignore("overwrite");
  if (head.kind == HeadKind::kMorphologizer) component.Ignore("extend");
  if (head.kind == HeadKind::kTagger) head.negative_prefix = component.String("neg_prefix", "!");
  if (head.kind == HeadKind::kSenter) return;
  head.label_smoothing = component.Number("label_smoothing", {0, 0.5, "from 0 to 0.5"}, 0);
}

std::vector<std::string> BowNames() {
  return {"spacy.TextCatBOW.v3", "spacy.TextCatBOW.v2", "spacy.TextCatBOW.v1"};
}

BowSpec ReadBow(Section model) {
  BowSpec bow{.version = VersionOf(model.Choice(kArchitectures, BowNames()))};
  bow.ngram_size = model.Integer("ngram_size", 1, kMaxNgramSize);
  bow.exclusive = model.Bool("exclusive_classes");
  bow.has_activation = !model.Bool("no_output_layer");
  if (!bow.overlaps()) {
    bow.length = std::bit_ceil<uint32_t>(model.Integer("length", 1, kMaxBowLength, bow.length));
  }
  model.RefuseIfSet("nO", "a preset number of classes");
  return bow;
}

void ReadTextcat(Section& component, Section& model, TextcatSpec& spec) {
  spec.threshold = component.Number("threshold", {0, 1, "from 0 to 1"}, spec.threshold);
  std::vector<std::string> names = BowNames();
  names.insert(names.end(), {"spacy.TextCatEnsemble.v2", "spacy.TextCatCNN.v2",
                             "spacy.TextCatCNN.v1", "spacy.TextCatReduce.v1"});
  const std::string name = model.Choice(kArchitectures, names);
  if (name.starts_with("spacy.TextCatBOW") || name == "spacy.TextCatEnsemble.v2") {
    const bool alone = name.starts_with("spacy.TextCatBOW");
    spec.kind = alone ? TextcatSpec::Kind::kBow : TextcatSpec::Kind::kEnsemble;
    spec.bow = ReadBow(alone ? model : model.Open("linear_model"));
    spec.exclusive = spec.bow.exclusive;
    return;
  }
  spec.kind = TextcatSpec::Kind::kMean;
  spec.exclusive = model.Bool("exclusive_classes");
  spec.resizable = name != "spacy.TextCatCNN.v1";
  if (name != "spacy.TextCatReduce.v1") return;
  for (const std::string how : {"first", "last", "max", "mean"}) {
    RequireFlag(model, "use_reduce_" + how, how == "mean", "other pooling than the mean alone");
  }
}

}  // namespace

void RequireWidth(Section& section, int width) {
  const int64_t own = section.Integer("width", 1, kMaxWidth);
  if (own == width) return;
  section.Fail("width", absl::StrCat("is ", own, ", but the encoder's width is ", width,
                                     ": make them equal"));
}

EncoderSpec ReadEncoder(Section model, std::vector<std::string>& vector_switches) {
  const std::string name = model.Choice(
      kArchitectures,
      {"spacy.Tok2Vec.v2", "spacy.Tok2Vec.v1", "spacy.HashEmbedCNN.v2", "spacy.HashEmbedCNN.v1"});
  EncoderSpec spec;
  const bool in_parts = name.starts_with("spacy.Tok2Vec");
  if (in_parts) {
    Section encode = model.Open("encode");
    encode.Choice(kArchitectures, {"spacy.MaxoutWindowEncoder.v2", "spacy.MaxoutWindowEncoder.v1"});
    ReadWindows(encode, spec);
    ReadEmbed(model.Open("embed"), spec);
  } else {
    ReadHashEmbedCnn(model, spec);
    spec.unknown_takes_last_vector = VersionOf(name) == 1;
  }
  if (spec.static_vectors) {
    vector_switches.push_back(
        JoinPath(model.path(), in_parts ? "embed.include_static_vectors" : "pretrained_vectors"));
  }
  return spec;
}

std::vector<std::string> HeadFactories() {
  std::vector<std::string> names;
  for (const HeadKind kind : kConfiguredKinds) names.push_back(HeadSpec{kind}.name());
  return names;
}

std::optional<HeadKind> KindOfFactory(const std::string& factory) {
  for (const HeadKind kind : kConfiguredKinds) {
    if (HeadSpec{kind}.name() == factory) return kind;
  }
  return std::nullopt;
}

HeadSpec ReadHead(HeadKind kind, Section component, Purpose purpose,
                  std::optional<Section>& tok2vec) {
  HeadSpec head{.kind = kind, .encoder = -1};
  if (purpose == Purpose::kTrain && component.IsSet("scorer")) {
    const std::string scorer = absl::StrCat("spacy.", head.name(), "_scorer.v");
    std::vector<std::string> names = {scorer + "1"};
    if (head.categorizes()) names.push_back(scorer + "2");
    component.Open("scorer").Choice("@scorers", names);
  }
  component.Ignore("scorer");

  Section model = component.Open("model");
  if (kind == HeadKind::kNer) ReadNer(component, model, purpose, head.ner);
  if (head.tags_words()) ReadTagger(component, model, head);
  if (head.categorizes()) ReadTextcat(component, model, head.textcat);
  model.RefuseIfSet("nO", "a preset number of classes");
  if (!head.categorizes() || head.textcat.kind != TextcatSpec::Kind::kBow) {
    tok2vec = model.Open("tok2vec");
  }
  return head;
}

}  // namespace peertrain::trainer
