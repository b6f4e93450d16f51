#include "spacy_io/component_cfg.h"

#include <nlohmann/json.hpp>

#include "base/status.h"
#include "io/files.h"
#include "schema/morph_label.h"
#include "text/spacy_tables.h"

namespace peertrain::trainer {
namespace {

// A morphologizer's labels are an object's keys, in order.
using CfgJson = nlohmann::ordered_json;

// 0 for none, and nothing for a name that is not one.
std::optional<uint64_t> PartOfSpeechId(const std::string& name) {
  if (name.empty()) return 0;
  const std::optional<uint64_t> id = FindSymbol(name);
  return id >= FindSymbol("ADJ") && id <= FindSymbol("SPACE") ? id : std::nullopt;
}

absl::StatusOr<std::vector<std::string>> LabelsInCfg(const CfgJson& list) {
  std::vector<std::string> labels;
  for (const auto& item : list.items()) {
    if (!list.is_object() && !item.value().is_string()) return BadInput("its labels are damaged");
    labels.push_back(list.is_object() ? item.key() : item.value().get<std::string>());
  }
  if (labels.empty()) return BadInput("it has no labels, as before any training");
  if (labels.size() > kMaxLabels) return BadInput("it has more than ", kMaxLabels, " labels");
  return labels;
}

}  // namespace

absl::Status CheckPartOfSpeech(std::string_view label) {
  const std::string pos = MorphParts(label).pos;
  if (PartOfSpeechId(pos)) return absl::OkStatus();
  return BadInput(Quoted(pos),
                  " is not a part of speech of Universal Dependencies, such as NOUN, "
                  "and spaCy's morphologizer has no others: use a tagger for these");
}

std::string SerializeCfg(const HeadSpec& head, std::span<const std::string> labels) {
  CfgJson cfg = CfgJson::object();
  if (head.kind == HeadKind::kMorphologizer) {
    for (const std::string& label : labels) {
      const MorphParts parts(label);
      cfg["labels_morph"][label] = parts.JoinedFeatures();
      cfg["labels_pos"][label] = PartOfSpeechId(parts.pos).value_or(0);
    }
  } else if (head.kind == HeadKind::kTagger || head.categorizes()) {
    cfg["labels"] = std::vector(labels.begin(), labels.end());
  }
  if (!head.textcat.positive_label.empty()) cfg["positive_label"] = head.textcat.positive_label;
  return cfg.dump() + '\n';
}

absl::StatusOr<std::vector<std::string>> ParseCfg(const std::string& text, HeadSpec& head) {
  CfgJson cfg = CfgJson::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!cfg.is_object()) return BadInput("it is not a JSON object");
  if (head.kind == HeadKind::kSenter) return Labels().classes[kSentenceTask];
  if (head.kind == HeadKind::kNer) {
    // spaCy takes beam_width from this file, whatever the config says.
    if (cfg.value("beam_width", CfgJson(1)) == 1) return std::vector<std::string>();
    return BadInput("it asks for beam search, which peertrain cannot run");
  }
  if (cfg["positive_label"].is_string()) head.textcat.positive_label = cfg["positive_label"];
  if (cfg["threshold"].is_number()) head.textcat.threshold = cfg["threshold"];
  return LabelsInCfg(cfg[head.kind == HeadKind::kMorphologizer ? "labels_morph" : "labels"]);
}

}  // namespace peertrain::trainer
