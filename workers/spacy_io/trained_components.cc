#include "spacy_io/trained_components.h"

#include <algorithm>
#include <filesystem>
#include <functional>
#include <numeric>

#include "base/status.h"
#include "huggingface/model_config.h"
#include "spacy_io/component_cfg.h"
#include "spacy_io/model_file.h"
#include "spacy_io/transformer_shim.h"

namespace peertrain::trainer {
namespace {

std::string PathIn(const Origin& origin, const std::string& component, const char* file) {
  return std::filesystem::path(origin.dir) / component / file;
}

absl::Status ReadLabels(const Origin& origin, HeadSpec& head, Pipeline& pipeline) {
  const std::string cfg_path = PathIn(origin, origin.name, "cfg");
  ASSIGN_OR_RETURN(const std::string cfg, ReadFile(cfg_path));
  absl::StatusOr<std::vector<std::string>> labels = ParseCfg(cfg, head);
  if (!labels.ok()) return Unusable(cfg_path, labels.status());
  if (head.kind == HeadKind::kNer) {
    const std::string moves_path = PathIn(origin, origin.name, "moves");
    ASSIGN_OR_RETURN(const std::string bytes, ReadFile(moves_path));
    absl::StatusOr<Moves> moves = ParseMoves(bytes);
    if (!moves.ok()) return Unusable(moves_path, moves.status());
    pipeline.moves = *std::move(moves);
    head.ner.classes = pipeline.moves.classes;
    labels = pipeline.moves.labels;
  }
  std::vector<std::string>& known = head.NamesIn(pipeline.labels);
  if (!known.empty() && known != *labels) {
    return BadInput(cfg_path,
                    " has other labels than the pipeline's other text categorizer, and "
                    "peertrain runs two only if theirs are the same: freeze or remove one");
  }
  known = *std::move(labels);
  head.labels = static_cast<int>(known.size());
  return absl::OkStatus();
}

// Heads need its width.
absl::Status ReadTransformerFiles(const Component& holder, Pipeline& pipeline) {
  EncoderSpec& encoder = pipeline.layout.spec.encoders[holder.encoder];
  const Origin& origin = holder.origin;
  const std::string& saved_in = origin.listened.empty() ? origin.name : origin.listened;
  ASSIGN_OR_RETURN(HubModel model, origin.dir.empty()
                                       ? FindHubModel(encoder.transformer->name)
                                       : ReadShim(PathIn(origin, saved_in, "model")));
  RETURN_IF_ERROR(Configure(model, *encoder.transformer));
  encoder.width = encoder.transformer->shape.width;
  pipeline.transformer = std::make_shared<const HubModel>(std::move(model));
  return absl::OkStatus();
}

absl::Status ReadWeights(const Component& component, Pipeline& pipeline) {
  ModelSpec& spec = pipeline.layout.spec;
  const Origin& origin = component.origin;
  const bool copies_encoder = !origin.listened.empty();
  if (component.head >= 0) {
    HeadSpec& head = spec.heads[component.head];
    RETURN_IF_ERROR(ReadLabels(origin, head, pipeline));
    RETURN_IF_ERROR(ReadModel(PathIn(origin, origin.name, "model"),
                              HeadNodes(spec, head, component.encoder < 0 || copies_encoder),
                              pipeline.tensors));
    if (!copies_encoder) return absl::OkStatus();
  }
  if (component.encoder < 0 || spec.encoders[component.encoder].transformer)
    return absl::OkStatus();
  return ReadModel(PathIn(origin, copies_encoder ? origin.listened : origin.name, "model"),
                   EncoderNodes(spec.encoders[component.encoder], spec.vectors.width),
                   pipeline.tensors);
}

// A component has a folder or a file of its name, which may have an extension.
absl::Status KeepFiles(const Component& component, FileContents& kept) {
  namespace fs = std::filesystem;
  const Origin& origin = component.origin;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(
           origin.dir, fs::directory_options::follow_directory_symlink, error);
       !error && entry != fs::recursive_directory_iterator(); entry.increment(error)) {
    const fs::path relative = entry->path().lexically_relative(origin.dir);
    const bool own = relative.begin()->stem() == origin.name && relative != "config.cfg" &&
                     relative != "meta.json";
    if (!own) entry.disable_recursion_pending();
    if (!own || entry->is_directory(error)) continue;
    const std::string path = component.name + relative.string().substr(origin.name.size());
    ASSIGN_OR_RETURN(kept[path], ReadFile(entry->path()));
  }
  return error ? BadInput("cannot read ", origin.dir, ": ", error.message()) : absl::OkStatus();
}

absl::StatusOr<std::string> GraftedModel(const Component& component, int vectors_width) {
  const Origin& origin = component.origin;
  const Graft& graft = *component.graft;
  SpacyTensors tensors;
  RETURN_IF_ERROR(ReadModel(PathIn(origin, origin.name, "model"),
                            GraftNodes(graft, vectors_width, /*listens=*/true), tensors));
  RETURN_IF_ERROR(ReadModel(PathIn(origin, origin.listened, "model"),
                            EncoderNodes(graft.encoder, vectors_width), tensors));
  return SerializeModel(GraftNodes(graft, vectors_width, /*listens=*/false), tensors);
}

// Makes room along an axis, before index `at`.
void Widen(SpacyTensor& tensor, size_t axis, int64_t at, int64_t count, float fill) {
  const int64_t inner = std::accumulate(tensor.shape.begin() + axis + 1, tensor.shape.end(),
                                        int64_t{1}, std::multiplies<>());
  const int64_t block = tensor.shape[axis] * inner;
  std::vector<float> wider;
  for (auto from = tensor.values.begin(); from != tensor.values.end(); from += block) {
    wider.insert(wider.end(), from, from + at * inner);
    wider.insert(wider.end(), count * inner, fill);
    wider.insert(wider.end(), from + at * inner, from + block);
  }
  tensor.values = std::move(wider);
  tensor.shape[axis] += count;
}

}  // namespace

absl::Status ReadTrainedComponents(Pipeline& pipeline) {
  if (const Component* holder = pipeline.layout.HolderOfTransformer()) {
    RETURN_IF_ERROR(ReadTransformerFiles(*holder, pipeline));
  }
  for (const Component& component : pipeline.layout.components) {
    if (component.origin.dir.empty()) continue;
    RETURN_IF_ERROR(ReadWeights(component, pipeline));
    if (component.carried) RETURN_IF_ERROR(KeepFiles(component, *pipeline.kept));
    if (!component.graft) continue;
    ASSIGN_OR_RETURN((*pipeline.kept)[component.name + "/model"],
                     GraftedModel(component, pipeline.vectors ? pipeline.vectors->width() : 0));
  }
  return absl::OkStatus();
}

void AddLabels(int labels, HeadSpec& head, Pipeline& pipeline) {
  const int old_labels = std::exchange(head.labels, labels);
  int64_t added = labels - old_labels;
  if (added == 0) return;
  const auto tensor = [&](const char* key) -> SpacyTensor& {
    return pipeline.tensors.at(head.name() + key);
  };
  const auto append = [&](const char* key, size_t axis, int64_t per_output = 1) {
    SpacyTensor& grown = tensor(key);
    const float fill = std::string_view(key).ends_with("/b") ? std::ranges::min(grown.values) : 0;
    Widen(grown, axis, grown.shape[axis], added * per_output, fill);
  };

  if (head.kind == HeadKind::kNer) {
    for (int i = old_labels; i < labels; ++i) AddLabel(pipeline.labels.entities[i], pipeline.moves);
    added = std::ssize(pipeline.moves.classes) - std::ssize(head.ner.classes);
    head.ner.classes = pipeline.moves.classes;
    append(head.ner.use_upper ? ".upper/W" : ".lower/W", head.ner.use_upper ? 0 : 1);
    append(head.ner.use_upper ? ".upper/b" : ".lower/b", 0);
    if (!head.ner.use_upper) append(".lower/pad", 2);
    return;
  }
  if (head.categorizes() && head.textcat.has_bow()) {
    append(".bow/W", 0, head.textcat.bow.length);
    append(".bow/b", 0);
    if (head.textcat.kind == TextcatSpec::Kind::kBow) return;
    Widen(tensor(".output/W"), 1, old_labels, added, 0);
  }
  append(".output/W", 0);
  append(".output/b", 0);
}

}  // namespace peertrain::trainer
