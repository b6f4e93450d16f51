#include "config/initialize_section.h"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "config/wording.h"
#include "io/files.h"

namespace peertrain::trainer {
namespace {

std::string OptionalText(Section& section, const std::string& key) {
  section.Ignore(key);
  return section.IsSet(key) ? section.LocalString(key) : "";
}

// What `spacy init labels` writes: a list, a morphologizer's two tables, or counts by move.
std::vector<std::string> LabelsInJson(const std::string& text) {
  const auto json = nlohmann::ordered_json::parse(text, nullptr, /*allow_exceptions=*/false);
  const char* table = json.contains("morph") ? "morph" : "1";
  std::vector<std::string> labels;
  if (json.is_array()) {
    for (const auto& label : json) {
      if (label.is_string()) labels.push_back(label);
    }
  } else if (json.contains(table) && json[table].is_object()) {
    for (const auto& item : json[table].items()) labels.push_back(item.key());
  }
  return labels;
}

// Nothing for a file that is absent and not required.
std::optional<std::string> LabelsText(Section& settings) {
  if (!settings.IsSection("labels")) return settings.Dumped("labels");
  Section labels = settings.Open("labels");
  if (!labels.IsSet("@readers")) {
    labels.IgnoreAll();
    return settings.Dumped("labels");
  }
  labels.Choice("@readers", {"spacy.read_labels.v1", "srsly.read_json.v1"});
  const std::string path = labels.LocalString("path");
  std::error_code ignored;
  if (!labels.Bool("require", false) && !std::filesystem::exists(path, ignored)) {
    labels.Warn("path", "names no file, so the labels come from the training data");
    return std::nullopt;
  }
  const absl::StatusOr<std::string> text = ReadFile(path);
  if (!text.ok()) labels.Fail("path", absl::StrCat("cannot be used: ", text.status().message()));
  return text.value_or("");
}

void ReadHeadSettings(Section settings, HeadSpec& head, Labels& labels) {
  if (head.kind == HeadKind::kSenter) return;
  if (head.kind == HeadKind::kTextcat) {
    head.textcat.positive_label = OptionalText(settings, "positive_label");
  }
  settings.Ignore("labels");
  const std::optional<std::string> text =
      settings.IsSet("labels") ? LabelsText(settings) : std::nullopt;
  if (!text) return;
  const std::vector<std::string> given = LabelsInJson(*text);
  if (given.empty() || given.size() > kMaxLabels) {
    return settings.Fail("labels", absl::StrCat("must give from 1 to ", kMaxLabels,
                                                " labels, as `spacy init labels` writes them"));
  }
  std::vector<std::string>& names = head.NamesIn(labels);
  for (const std::string& label : given) {
    if (std::find(names.begin(), names.end(), label) == names.end()) names.push_back(label);
  }
}

const Component* FindComponent(const PipelineLayout& layout, const std::string& name) {
  const auto found = std::find_if(layout.components.begin(), layout.components.end(),
                                  [&](const Component& other) { return other.name == name; });
  return found == layout.components.end() ? nullptr : &*found;
}

void ReadComponentSettings(Section components, PipelineLayout& layout, Labels& labels) {
  for (const std::string& name : components.Keys()) {
    components.Ignore(name);
    if (!components.IsSet(name)) continue;
    const Component* component = FindComponent(layout, name);
    if (component == nullptr || component->head < 0 || !component->origin.dir.empty()) {
      components.Warn(name, "has no effect: only new components that are trained are initialized");
    } else {
      ReadHeadSettings(components.Open(name), layout.spec.heads[component->head], labels);
    }
  }
}

int FindPretrainedEncoder(Section& initialize, Section pretraining, const PipelineLayout& layout) {
  pretraining.IgnoreAll();
  const std::string name = pretraining.String("component", "tok2vec");
  const Component* component = FindComponent(layout, name);
  int encoder = component != nullptr ? component->encoder : -1;
  if (component != nullptr && component->head >= 0) {
    encoder = layout.spec.heads[component->head].encoder;
  }
  if (encoder < 0 || layout.spec.encoders[encoder].frozen ||
      layout.spec.encoders[encoder].transformer) {
    initialize.Fail(
        "init_tok2vec",
        absl::StrCat("is for ", Excerpt(name), ", which has no tok2vec that is trained: ",
                     "name the component under [pretraining], as in component = \"ner\""));
  }
  return encoder;
}

}  // namespace

void ReadVocabSettings(Section& initialize, bool has_source, InitializeConfig& config) {
  config.vectors = OptionalText(initialize, "vectors");
  initialize.Ignore("before_init");
  if (initialize.IsSet("before_init")) {
    Section callback = initialize.Open("before_init");
    callback.Choice("@callbacks", {"spacy.copy_from_base_model.v1"});
    config.base_tokenizer = OptionalText(callback, "tokenizer");
    config.base_vocab = OptionalText(callback, "vocab");
  }
  initialize.Ignore("lookups");
  if (initialize.IsSet("lookups")) {
    if (has_source || !config.base_vocab.empty()) {
      initialize.Warn("lookups", "is not read: the tables are those of the trained pipeline");
    } else {
      initialize.Fail("lookups",
                      "asks for tables that only spaCy can load: remove it, or take a "
                      "pipeline's with spacy.copy_from_base_model.v1 in before_init");
    }
  }
  initialize.RefuseIfSet("vocab_data", "preset vocabularies");
  initialize.RefuseIfSet("tokenizer", "tokenizer settings, other than --tokenizer PIPELINE_DIR");
  initialize.RefuseIfSet("after_init", "Python callbacks");
}

InitializeConfig ReadInitializeSection(ConfigReader& reader, PipelineLayout& layout) {
  Section section = reader.Open("initialize");
  InitializeConfig config;
  const bool has_source = std::any_of(layout.components.begin(), layout.components.end(),
                                      [](const Component& c) { return !c.origin.dir.empty(); });
  ReadVocabSettings(section, has_source, config);
  ReadComponentSettings(section.Open("components"), layout, config.labels);
  config.init_tok2vec = OptionalText(section, "init_tok2vec");
  if (!config.init_tok2vec.empty()) {
    config.pretrained_encoder = FindPretrainedEncoder(section, reader.Open("pretraining"), layout);
  }
  return config;
}

}  // namespace peertrain::trainer
