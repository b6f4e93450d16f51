#include "spacy_io/pipeline.h"

#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "spacy_io/component_cfg.h"
#include "spacy_io/model_file.h"
#include "spacy_io/trained_components.h"
#include "spacy_io/transformer_shim.h"
#include "spacy_io/vocab.h"
#include "text/rule_source.h"
#include "text/unicode.h"

namespace peertrain::trainer {
namespace {

namespace fs = std::filesystem;
using OrderedJson = nlohmann::ordered_json;

// Raise it when older versions of peertrain would misread what is saved.
constexpr int kFormat = 1;
// The first that reads weights in the safetensors format.
constexpr char kTransformersRequirement[] = "spacy-transformers>=2.0.0";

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

std::span<const std::string> KnownLabels(const Pipeline& pipeline, const HeadSpec& head) {
  return std::span(head.NamesIn(pipeline.labels)).first(head.labels);
}

std::string SerializeMeta(const Pipeline& pipeline) {
  const PipelineLayout& layout = pipeline.layout;
  OrderedJson meta = {{"lang", layout.lang},
                      {"name", "pipeline"},
                      {"version", "0.0.0"},
                      {"spacy_version", ">=3.8.0,<3.9.0"},
                      {"peertrain", {{"format", kFormat}}}};
  for (const Component& component : layout.components) {
    meta[component.disabled ? "disabled" : "pipeline"].push_back(component.name);
    meta["components"].push_back(component.name);
  }
  for (const Component& component : layout.components) {
    if (component.only_encodes()) meta["labels"][component.name] = OrderedJson::array();
    if (component.head < 0) continue;
    const auto known = KnownLabels(pipeline, layout.spec.heads[component.head]);
    meta["labels"][component.name] = std::set(known.begin(), known.end());
  }
  if (pipeline.transformer) meta["requirements"] = {kTransformersRequirement};
  if (const Vectors* vectors = pipeline.vectors.get()) {
    meta["vectors"] = {
        {"width", vectors->width()}, {"vectors", vectors->rows()}, {"keys", vectors->keys()}};
  }
  const OrderedJson performance =
      OrderedJson::parse(pipeline.performance, nullptr, /*allow_exceptions=*/false);
  if (performance.is_object()) meta["performance"] = performance;
  return meta.dump(2) + '\n';
}

std::vector<ModelNode> NodesOf(const ModelSpec& spec, const Component& component) {
  return component.head >= 0 ? HeadNodes(spec, spec.heads[component.head], component.encoder < 0)
                             : EncoderNodes(spec.encoders[component.encoder], spec.vectors.width);
}

void AddComponentFiles(const Pipeline& pipeline, const Component& component, FileContents& files) {
  const ModelSpec& spec = pipeline.layout.spec;
  const std::string& name = component.name;
  if (!component.settings_json.empty()) files[name + ".json"] = component.settings_json;
  if (component.head < 0 && component.encoder < 0) return;
  files[name + "/cfg"] = "{}\n";
  if (&component != pipeline.layout.HolderOfTransformer()) {
    files[name + "/model"] = SerializeModel(NodesOf(spec, component), pipeline.tensors);
  }
  if (component.head < 0) return;
  const HeadSpec& head = spec.heads[component.head];
  files[name + "/cfg"] = SerializeCfg(head, KnownLabels(pipeline, head));
  if (head.kind == HeadKind::kNer) files[name + "/moves"] = SerializeMoves(pipeline.moves);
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
  const fs::path root = dir;
  Pipeline pipeline = {.layout = layout};
  ASSIGN_OR_RETURN(pipeline.config, ReadPipelineConfig(dir));
  ASSIGN_OR_RETURN(const OrderedJson meta, ReadMeta(root));
  if (meta.contains("performance")) pipeline.performance = meta["performance"].dump();
  ASSIGN_OR_RETURN(pipeline.tokenizer, ReadFile(root / "tokenizer"));
  if (layout.spec.uses_vectors()) {
    ASSIGN_OR_RETURN(const std::shared_ptr<const Vectors> vectors, Vectors::Load(dir));
    if (vectors->rows() == 0) {
      return Unusable(root / "vocab" / "vectors",
                      BadInput("the model needs vectors, and it has none"));
    }
    UseVectors(vectors, pipeline);
  }
  for (Component& component : pipeline.layout.components) {
    RETURN_IF_ERROR(CheckComponentName(component.name));
    component.origin = {dir, component.name};
  }
  RETURN_IF_ERROR(ReadTrainedComponents(pipeline));
  return pipeline;
}

FileContents SerializePipeline(const Pipeline& pipeline) {
  FileContents files = {{"config.cfg", pipeline.config},
                        {"meta.json", SerializeMeta(pipeline)},
                        {"tokenizer", pipeline.tokenizer}};
  for (const Component& component : pipeline.layout.components) {
    if (!component.carried) AddComponentFiles(pipeline, component, files);
  }
  return files;
}

absl::Status WritePipeline(const std::string& dir, const Pipeline& pipeline,
                           const FileContents& serialized, const StagingFolder& staging,
                           bool again) {
  std::map<std::string, FolderFile> files;
  for (const auto& [path, bytes] : serialized) files[path] = {{bytes}};
  for (const auto& [path, bytes] : *pipeline.kept) files[path] = {{bytes}, again};
  if (pipeline.vectors != nullptr) {
    for (const auto& [name, bytes] : pipeline.vectors->VocabFiles()) {
      files["vocab/" + name] = {{bytes}, again};
    }
  }
  const Component* holder = pipeline.layout.HolderOfTransformer();
  if (holder == nullptr || holder->carried) return ReplaceFolder(dir, files, staging);

  // The weights are written from where they lie.
  const FileParts& weights = pipeline.transformer_weights;
  const std::string shim = BeginShim(*pipeline.transformer, SizeOf(weights));
  const ModelAroundShim model = SerializeModel(NodesOf(pipeline.layout.spec, *holder),
                                               pipeline.tensors, shim.size() + SizeOf(weights));
  FileParts& parts = files[holder->name + "/model"].parts = {model.before, shim};
  parts.insert(parts.end(), weights.begin(), weights.end());
  parts.emplace_back(model.after);
  return ReplaceFolder(dir, files, staging);
}

absl::Status WriteTransformer(const std::string& dir, const Pipeline& pipeline,
                              const StagingFolder& staging) {
  std::map<std::string, FolderFile> files = {{"config.json", {{pipeline.transformer->config}}},
                                             {"model.safetensors", {pipeline.transformer_weights}}};
  for (const auto& [name, bytes] : pipeline.transformer->tokenizer) files[name] = {{bytes}};
  return ReplaceFolder(dir, files, staging);
}

}  // namespace peertrain::trainer
