#include "spacy_io/pipeline.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>

#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "io/msgpack.h"
#include "spacy_io/model_file.h"
#include "text/rule_source.h"
#include "text/unicode.h"

namespace peertrain::trainer {
namespace {

namespace fs = std::filesystem;
using OrderedJson = nlohmann::ordered_json;

// Raise it when older versions of peertrain would misread what is saved.
constexpr int kFormat = 1;

absl::Status Unusable(const std::string& path, const absl::Status& cause) {
  return BadInput("cannot use ", path, ": ", cause.message(),
                  ". Use a whole, unedited pipeline of tok2vec and ner.");
}

absl::StatusOr<OrderedJson> ReadMeta(const fs::path& dir) {
  const std::string path = dir / "meta.json";
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  // Python writes NaN where JSON has no way to, as in the scores of a failed run.
  OrderedJson meta =
      OrderedJson::parse(absl::StrReplaceAll(text, {{"NaN", "null"}, {"Infinity", "0"}}), nullptr,
                         /*allow_exceptions=*/false);
  if (!meta.is_object()) return Unusable(path, BadInput("it is not a JSON object"));
  if (meta.contains("peertrain") && meta["peertrain"].contains("format") &&
      meta["peertrain"]["format"] != kFormat) {
    return BadInput(dir.string(), " is in format ", meta["peertrain"]["format"].dump(),
                    ", and this peertrain reads format ", kFormat, ". Upgrade peertrain.");
  }
  return meta;
}

std::string SerializeMeta(const Pipeline& pipeline) {
  const PipelineLayout& layout = pipeline.layout;
  const OrderedJson components = OrderedJson::array({layout.tok2vec_name, layout.ner_name});
  std::vector<std::string> labels = pipeline.moves.labels;
  std::sort(labels.begin(), labels.end());
  OrderedJson meta = {{"lang", layout.lang},
                      {"name", "pipeline"},
                      {"version", "0.0.0"},
                      {"spacy_version", ">=3.8.0,<3.9.0"},
                      {"peertrain", {{"format", kFormat}}},
                      {"pipeline", components},
                      {"components", components}};
  meta["labels"][layout.tok2vec_name] = OrderedJson::array();
  meta["labels"][layout.ner_name] = labels;
  const OrderedJson performance =
      OrderedJson::parse(pipeline.performance, nullptr, /*allow_exceptions=*/false);
  if (performance.is_object()) meta["performance"] = performance;
  return meta.dump(2) + '\n';
}

absl::StatusOr<NormTable> ReadNorms(const std::string& path) {
  NormTable norms;
  std::error_code ignored;
  if (!fs::exists(path, ignored)) return norms;
  ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  const std::optional<MsgValue> tables = ParseMsgpack(bytes);
  if (!tables || !tables->is_map()) return Unusable(path, BadInput("it is damaged"));
  const MsgValue& table = (*tables)["lexeme_norm"];
  for (size_t i = 0; i + 1 < table.items.size(); i += 2) {
    const MsgValue& norm = table.items[i + 1];
    if (!table.items[i].is_integer() || !norm.is_bytes() || !IsValidUtf8(norm.bytes)) {
      return Unusable(path, BadInput("its lexeme_norm is damaged"));
    }
    norms.emplace(table.items[i].integer, norm.bytes);
  }
  return norms;
}

std::string SerializeNorms(const NormTable& norms) {
  MsgWriter out;
  out.Map(1).String("lexeme_norm").Map(norms.size());
  for (const auto& [id, norm] : std::map(norms.begin(), norms.end())) out.Integer(id).String(norm);
  return out.Take();
}

absl::Status ReadModel(const std::string& path, std::span<const ModelNode> nodes,
                       SpacyTensors& tensors) {
  ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  const absl::Status status = ParseModel(bytes, nodes, tensors);
  return status.ok() ? status : Unusable(path, status);
}

// spaCy takes beam_width from this file, whatever the config says.
absl::Status CheckGreedy(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  OrderedJson settings = OrderedJson::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!settings.is_object()) return Unusable(path, BadInput("it is not a JSON object"));
  if (settings.contains("beam_width") && settings["beam_width"] != 1) {
    return Unusable(path, BadInput("it asks for beam search, which peertrain cannot run"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckComponentName(const std::string& name) {
  const bool plain = !name.empty() && name.find_first_of("./") == std::string::npos;
  if (plain && IsValidUtf8(name) && name != "tokenizer" && name != "vocab") return absl::OkStatus();
  return BadInput("a component cannot be saved under the name ", Quoted(name), ". Rename it.");
}

absl::StatusOr<std::string> ReadPipelineConfig(const std::string& dir) {
  const fs::path root = dir;
  std::error_code ignored;
  if (!fs::exists(root / "config.cfg", ignored)) {
    if (fs::exists(root / "model-best", ignored)) {
      return BadInput(dir, " is a training's output folder. Name the pipeline in it, ",
                      (root / "model-best").string(), ".");
    }
    return BadInput("there is no pipeline at ", dir,
                    ". Name a folder with config.cfg and meta.json, such as out/model-best.");
  }
  RETURN_IF_ERROR(ReadMeta(root).status());
  return ReadFile(root / "config.cfg");
}

absl::StatusOr<Pipeline> ReadPipeline(const std::string& dir, const PipelineLayout& layout) {
  RETURN_IF_ERROR(CheckLanguage(layout.lang));
  RETURN_IF_ERROR(CheckComponentName(layout.tok2vec_name));
  RETURN_IF_ERROR(CheckComponentName(layout.ner_name));
  const fs::path root = dir;
  const fs::path ner = root / layout.ner_name;
  Pipeline pipeline = {.layout = layout};
  ASSIGN_OR_RETURN(pipeline.config, ReadPipelineConfig(dir));
  ASSIGN_OR_RETURN(const OrderedJson meta, ReadMeta(root));
  if (meta.contains("performance")) pipeline.performance = meta["performance"].dump();
  ASSIGN_OR_RETURN(pipeline.tokenizer, ReadFile(root / "tokenizer"));
  ASSIGN_OR_RETURN(pipeline.norms, ReadNorms(root / "vocab" / "lookups.bin"));
  RETURN_IF_ERROR(CheckGreedy(ner / "cfg"));

  ASSIGN_OR_RETURN(const std::string moves_bytes, ReadFile(ner / "moves"));
  absl::StatusOr<Moves> moves = ParseMoves(moves_bytes);
  if (!moves.ok()) return Unusable(ner / "moves", moves.status());
  pipeline.moves = *std::move(moves);

  RETURN_IF_ERROR(
      ReadModel(root / layout.tok2vec_name / "model", Tok2VecNodes(layout.spec), pipeline.tensors));
  RETURN_IF_ERROR(ReadModel(ner / "model", NerNodes(layout.spec, pipeline.moves.classes.size()),
                            pipeline.tensors));
  return pipeline;
}

absl::Status WritePipeline(const std::string& dir, const Pipeline& pipeline,
                           const StagingFolder& staging) {
  const PipelineLayout& layout = pipeline.layout;
  RETURN_IF_ERROR(CheckComponentName(layout.tok2vec_name));
  RETURN_IF_ERROR(CheckComponentName(layout.ner_name));
  std::map<std::string, std::string> files;
  files["config.cfg"] = pipeline.config;
  files["meta.json"] = SerializeMeta(pipeline);
  files["tokenizer"] = pipeline.tokenizer;
  files["vocab/strings.json"] = OrderedJson(pipeline.moves.labels).dump() + '\n';
  if (!pipeline.norms.empty()) files["vocab/lookups.bin"] = SerializeNorms(pipeline.norms);
  files[layout.tok2vec_name + "/cfg"] = "{}\n";
  files[layout.tok2vec_name + "/model"] =
      SerializeModel(Tok2VecNodes(layout.spec), pipeline.tensors);
  files[layout.ner_name + "/cfg"] = "{}\n";
  files[layout.ner_name + "/moves"] = SerializeMoves(pipeline.moves);
  files[layout.ner_name + "/model"] =
      SerializeModel(NerNodes(layout.spec, pipeline.moves.classes.size()), pipeline.tensors);
  return ReplaceFolder(dir, files, staging);
}

}  // namespace peertrain::trainer
