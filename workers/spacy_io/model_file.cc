#include "spacy_io/model_file.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "absl/strings/str_join.h"
#include "base/check.h"
#include "base/status.h"
#include "io/mapped_file.h"
#include "io/msgpack.h"

namespace peertrain::trainer {
namespace {

constexpr std::string_view kFloat32 = "<f4";

// A NumPy array is a map whose keys are binaries.
void WriteTensor(const SpacyTensor& tensor, MsgWriter& out) {
  out.Map(5).Binary("nd").Bool(true).Binary("type").String(kFloat32).Binary("kind").Binary("");
  out.Binary("shape").Array(tensor.shape.size());
  for (const int64_t size : tensor.shape) out.Integer(size);
  out.Binary("data").Binary(tensor.values);
}

absl::StatusOr<SpacyTensor> ParseTensor(const MsgValue& array, const std::string& name,
                                        const std::vector<int64_t>& shape) {
  if (!array.is_map()) return BadInput("it lacks the weights ", name, ", as before any training");
  if (array["type"].bytes != kFloat32) return BadInput(name, " is not of float32");
  SpacyTensor tensor;
  for (const MsgValue& size : array["shape"].items) tensor.shape.push_back(size.integer);
  if (!shape.empty() && tensor.shape != shape) {
    return BadInput(name, " has the shape [", absl::StrJoin(tensor.shape, ", "),
                    "], but the config and labels call for [", absl::StrJoin(shape, ", "), "]");
  }
  const std::string_view data = array["data"].bytes;
  double expected_bytes = sizeof(float);  // Cannot overflow, whatever the config says.
  for (const int64_t size : tensor.shape) expected_bytes *= size;
  if (data.empty() || data.size() != expected_bytes) return BadInput(name, " is damaged");
  tensor.values.resize(data.size() / sizeof(float));
  std::memcpy(tensor.values.data(), data.data(), data.size());
  for (const float value : tensor.values) {
    if (!std::isfinite(value)) return BadInput(name, " has values that are not finite");
  }
  return tensor;
}

// spaCy lets the file's seed override the architecture's.
bool HasOtherSeed(const MsgValue& attrs, const ModelNode& node) {
  if (node.seed == 0 || attrs["seed"].is_nil()) return false;
  const std::optional<MsgValue> seed = ParseMsgpack(attrs["seed"].bytes);
  return !seed || seed->integer != node.seed;
}

// With the sizes that spaCy would otherwise learn from a first batch.
std::map<std::string, int64_t> DimsOf(const ModelNode& node, const SpacyTensors& tensors) {
  std::map<std::string, int64_t> dims = node.dims;
  if (node.kind == "linear" || node.kind == "softmax") {
    const std::vector<int64_t>& shape = tensors.at(node.layer + "/W").shape;
    dims.insert({{"nO", shape.front()}, {"nI", shape.back()}});
  }
  return dims;
}

// A file that grew as it was written would for a moment lie in memory twice.
size_t MostBytesOf(std::span<const ModelNode> nodes, const SpacyTensors& tensors) {
  constexpr size_t kBytesBesideWeights = 1024;
  size_t bytes = 0;
  for (const ModelNode& node : nodes) {
    bytes += kBytesBesideWeights;
    for (const auto& [name, shape] : node.shapes) {
      bytes += tensors.at(absl::StrCat(node.layer, "/", name)).values.size() * sizeof(float);
    }
  }
  return bytes;
}

}  // namespace

std::string SerializeModel(std::span<const ModelNode> nodes, const SpacyTensors& tensors) {
  return SerializeModel(nodes, tensors, 0).after;
}

ModelAroundShim SerializeModel(std::span<const ModelNode> nodes, const SpacyTensors& tensors,
                               size_t shim_bytes) {
  MsgWriter out;
  out.Reserve(MostBytesOf(nodes, tensors));
  out.Map(4).String("nodes").Array(nodes.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    out.Map(4).String("index").Integer(i).String("name").String(nodes[i].kind);
    const std::map<std::string, int64_t> dims = DimsOf(nodes[i], tensors);
    out.String("dims").Map(dims.size());
    for (const auto& [name, size] : dims) out.String(name).Integer(size);
    out.String("refs").Map(0);
  }
  out.String("attrs").Array(nodes.size());
  for (const ModelNode& node : nodes) {
    // Or spaCy would load the pretrained model over it when training goes on.
    const bool loaded = node.kind == kTransformerNode;
    out.Map(loaded ? 1 : 0);
    if (loaded) out.String("has_transformer").Binary(MsgWriter().Bool(true).Take());
  }
  out.String("params").Array(nodes.size());
  for (const ModelNode& node : nodes) {
    out.Map(node.shapes.size());
    for (const auto& [name, shape] : node.shapes) {
      const SpacyTensor& tensor = tensors.at(absl::StrCat(node.layer, "/", name));
      PEERTRAIN_CHECK(shape.empty() || tensor.shape == shape);
      WriteTensor(tensor, out.String(name));
    }
  }
  out.String("shims").Array(nodes.size());
  ModelAroundShim file;
  for (const ModelNode& node : nodes) {
    out.Array(node.kind == kShimNode ? 1 : 0);
    if (node.kind == kShimNode) file.before = out.BeginBinary(shim_bytes).Take();
  }
  file.after = out.Take();
  return file;
}

absl::Status ParseModel(std::string_view bytes, std::span<const ModelNode> nodes,
                        SpacyTensors& tensors) {
  const std::optional<MsgValue> root = ParseMsgpack(bytes);
  if (!root) return BadInput("it is truncated or damaged");
  const std::vector<MsgValue>& params = (*root)["params"].items;
  const std::vector<MsgValue>& attrs = (*root)["attrs"].items;
  if (params.size() != nodes.size() || attrs.size() != nodes.size()) {
    return BadInput("it has ", params.size(), " layers, but the config calls for ", nodes.size());
  }
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (HasOtherSeed(attrs[i], nodes[i])) {
      return BadInput(nodes[i].layer, " hashes with another seed than MultiHashEmbed's");
    }
    for (const auto& [name, shape] : nodes[i].shapes) {
      const std::string key = absl::StrCat(nodes[i].layer, "/", name);
      ASSIGN_OR_RETURN(tensors[key], ParseTensor(params[i][name], key, shape));
    }
  }
  return absl::OkStatus();
}

absl::Status ReadModel(const std::string& path, std::span<const ModelNode> nodes,
                       SpacyTensors& tensors) {
  // Mapped, since most of it may be a transformer's shim.
  ASSIGN_OR_RETURN(const std::unique_ptr<MappedFile> file, MappedFile::Open(path));
  const absl::Status status = ParseModel(file->bytes(), nodes, tensors);
  return status.ok() ? status : Unusable(path, status);
}

absl::Status Unusable(const std::string& path, const absl::Status& cause) {
  return BadInput("cannot use ", path, ": ", cause.message(),
                  ". Use a whole, unedited file that was saved with this config.");
}

}  // namespace peertrain::trainer
