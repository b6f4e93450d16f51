#include "config/model_sections.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "config/wording.h"
#include "text/lexicon.h"
#include "text/rule_source.h"

namespace peertrain::trainer {
namespace {

// Far above real use, and low enough that no product of sizes overflows.
constexpr int kMaxWidth = 16'384;
constexpr int kMaxRows = 100'000'000;
constexpr int kMaxDepth = 256;
constexpr int kMaxWindow = 64;
constexpr int kMaxPieces = 64;

constexpr char kArchitectures[] = "@architectures";

void RequireFlag(Section& section, const std::string& key, bool value, const std::string& feature,
                 std::optional<bool> fallback) {
  if (section.Bool(key, fallback) == value) return;
  section.Fail(key, absl::StrCat("asks for ", feature, ", which this version lacks: set it to ",
                                 value ? "true" : "false"));
}

void RequireWidth(Section& section, int width) {
  const int64_t own = section.Integer("width", 1, kMaxWidth);
  if (own == width) return;
  section.Fail("width", absl::StrCat("is ", own, ", but the encoder's width is ", width,
                                     ": make them equal"));
}

void ReadEmbed(Section embed, ModelSpec& spec) {
  embed.Choice(kArchitectures, {"spacy.MultiHashEmbed.v2"});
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
  RequireFlag(embed, "include_static_vectors", false, "static vectors", std::nullopt);
}

void ReadTok2Vec(Section component, ModelSpec& spec) {
  Section model = component.Open("model");
  model.Choice(kArchitectures, {"spacy.Tok2Vec.v2"});
  Section encode = model.Open("encode");
  encode.Choice(kArchitectures, {"spacy.MaxoutWindowEncoder.v2"});
  spec.width = encode.Integer("width", 1, kMaxWidth);
  spec.depth = encode.Integer("depth", 1, kMaxDepth);
  spec.window_size = encode.Integer("window_size", 0, kMaxWindow);
  spec.maxout_pieces = encode.Integer("maxout_pieces", 1, kMaxPieces);
  ReadEmbed(model.Open("embed"), spec);
}

void ReadListener(Section listener, const PipelineLayout& layout) {
  listener.Choice(kArchitectures, {"spacy.Tok2VecListener.v1"});
  RequireWidth(listener, layout.spec.width);
  const std::string upstream = listener.String("upstream", "*");
  if (upstream != "*" && upstream != layout.tok2vec_name) {
    listener.Fail("upstream",
                  absl::StrCat("is ", Excerpt(upstream), ", which is no tok2vec: use \"",
                               layout.tok2vec_name, R"(" or "*")"));
  }
}

void ReadNer(Section component, Purpose purpose, PipelineLayout& layout) {
  ModelSpec& spec = layout.spec;
  spec.oracle_cut_size =
      component.Integer("update_with_oracle_cut_size", 0, 1'000'000'000, spec.oracle_cut_size);
  component.RefuseIfSet("moves", "custom transition systems");
  if (purpose == Purpose::kTrain) {
    component.RefuseIfSet("incorrect_spans_key", "learning from incorrect spans");
    if (component.IsSet("scorer")) {
      component.Open("scorer").Choice("@scorers", {"spacy.ner_scorer.v1"});
    }
  }
  component.Ignore("incorrect_spans_key");
  component.Ignore("scorer");

  Section model = component.Open("model");
  if (model.IsSet(kArchitectures)) model.Choice(kArchitectures, {"spacy.TransitionBasedParser.v2"});
  if (model.IsSet("state_type")) model.Choice("state_type", {"ner"});
  model.Ignore(kArchitectures);
  model.Ignore("state_type");
  RequireFlag(model, "extra_state_tokens", false, "more state features", false);
  RequireFlag(model, "use_upper", true, "a model without its upper layer", true);
  spec.hidden_width = model.Integer("hidden_width", 1, kMaxWidth, spec.hidden_width);
  spec.hidden_pieces = model.Integer("maxout_pieces", 1, kMaxPieces, spec.hidden_pieces);
  model.RefuseIfSet("nO", "a preset number of classes");
  ReadListener(model.Open("tok2vec"), layout);
}

// The names of the tok2vec and the ner, or nothing after an error.
std::vector<std::string> ReadPipelineNames(Section& nlp, Section& components) {
  std::vector<std::string> names = nlp.Strings("pipeline");
  std::vector<std::string> factories;
  for (const std::string& name : names) {
    if (!components.IsSection(name)) {
      nlp.Fail("pipeline", absl::StrCat("names ", Excerpt(name), ", which [components] lacks: ",
                                        Suggest(name, components.Keys())));
      return {};
    }
    Section component = components.Open(name);
    if (component.IsSet("source")) {
      component.Fail("source",
                     "takes a trained component, which this version cannot do: give the component "
                     "a factory and a model");
    }
    factories.push_back(component.Choice("factory", {"tok2vec", "ner"}));
  }
  if (factories == std::vector<std::string>{"tok2vec", "ner"}) return names;
  nlp.Fail("pipeline",
           R"(must be a tok2vec followed by a ner that listens to it, as in ["tok2vec", "ner"])");
  return {};
}

std::string ReadLanguage(Section& nlp) {
  if (!nlp.IsSet("lang"))
    nlp.Fail("lang", R"(is not set: add a line such as lang = "en" to [nlp])");
  std::string lang = nlp.String("lang");
  const absl::Status known = CheckLanguage(lang);
  if (!known.ok()) nlp.Fail("lang", absl::StrCat("cannot be used: ", known.message()));
  return lang;
}

}  // namespace

PipelineLayout ReadModelSections(ConfigReader& reader, Purpose purpose) {
  PipelineLayout layout;
  Section nlp = reader.Open("nlp");
  layout.lang = ReadLanguage(nlp);
  nlp.Open("tokenizer").Choice("@tokenizers", {"spacy.Tokenizer.v1"});
  nlp.Open("vectors").Choice("@vectors", {"spacy.Vectors.v1"});
  nlp.Ignore("batch_size");
  nlp.RefuseIfSet("disabled", "disabled components");
  for (const char* key : {"before_creation", "after_creation", "after_pipeline_creation"}) {
    nlp.RefuseIfSet(key, "Python callbacks");
  }

  Section components = reader.Open("components");
  const std::vector<std::string> names = ReadPipelineNames(nlp, components);
  if (names.empty()) return layout;
  for (const std::string& name : names) {
    const absl::Status savable = CheckComponentName(name);
    if (!savable.ok()) nlp.Fail("pipeline", absl::StrCat("cannot be used: ", savable.message()));
  }
  layout.tok2vec_name = names[0];
  layout.ner_name = names[1];
  ReadTok2Vec(components.Open(layout.tok2vec_name), layout.spec);
  ReadNer(components.Open(layout.ner_name), purpose, layout);
  for (const std::string& name : components.Keys()) {
    if (std::find(names.begin(), names.end(), name) != names.end()) continue;
    if (!components.IsSection(name)) continue;
    components.Ignore(name);
    components.Warn(name, "is not in nlp.pipeline, so it is not trained");
  }
  return layout;
}

}  // namespace peertrain::trainer
