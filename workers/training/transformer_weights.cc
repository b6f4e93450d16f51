#include "training/transformer_weights.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "nn/transformer_params.h"
#include "peertrain/safetensors.h"
#include "text/string_id.h"

namespace peertrain::trainer {
namespace {

using StoredTensors = std::map<std::string, StoredTensor>;

// A task's model has the encoder under its type's name, and early files call a norm's tensors gamma
// and beta.
const StoredTensor* FindStored(const StoredTensors& tensors, const std::string& name) {
  const std::string early = absl::StrReplaceAll(
      name, {{"LayerNorm.weight", "LayerNorm.gamma"}, {"LayerNorm.bias", "LayerNorm.beta"}});
  for (const char* prefix : {"", "bert.", "roberta.", "distilbert."}) {
    for (const std::string& form : {name, early}) {
      if (const auto found = tensors.find(prefix + form); found != tensors.end()) {
        return &found->second;
      }
    }
  }
  return nullptr;
}

absl::Status CheckStored(const StoredTensor* tensor, const std::string& name, const Shape& shape) {
  if (tensor == nullptr) return BadInput("it has no tensor ", name);
  if (tensor->shape != shape) {
    return BadInput("tensor ", name, " has the shape [", absl::StrJoin(tensor->shape, ", "),
                    "], but config.json calls for [", absl::StrJoin(shape, ", "), "]");
  }
  if (tensor->initializer) return absl::OkStatus();
  return BadInput("tensor ", name, " is ", Quoted(tensor->dtype), ", not F32, F16, BF16 or F64");
}

std::string_view BytesOfFloats(const float* values, int64_t count) {
  return {reinterpret_cast<const char*>(values), count * sizeof(float)};
}

absl::Status AddToDigest(const StoredTensor& tensor, const std::string& name, int64_t size,
                         uint64_t& digest) {
  constexpr int64_t kAtOnce = 1 << 16;
  std::vector<float> values;
  for (int64_t offset = 0; offset < size; offset += kAtOnce) {
    values.resize(std::min(kAtOnce, size - offset));
    tensor.initializer(tensor.shape, Random(0), offset, values);
    if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
      return BadInput("tensor ", name, " has values that are not finite");
    }
    digest = Hash64(BytesOfFloats(values.data(), std::ssize(values)), digest);
  }
  return absl::OkStatus();
}

class HeaderWriter {
 public:
  void Add(const std::string& name, const Shape& shape, int64_t size) {
    const int64_t begin = std::exchange(end_, end_ + size * static_cast<int64_t>(sizeof(float)));
    json_[name] = {{"dtype", "F32"}, {"shape", shape}, {"data_offsets", {begin, end_}}};
  }
  int64_t data_bytes() const { return end_; }

  // Its length, and the JSON, padded so that the values are aligned.
  std::string Finish() const {
    std::string text = json_.dump();
    const uint64_t length = (text.size() + 7) / 8 * 8;
    text.resize(length, ' ');
    return std::string(reinterpret_cast<const char*>(&length), sizeof length) + text;
  }

 private:
  nlohmann::json json_ = {{"__metadata__", {{"format", "pt"}}}};
  int64_t end_ = 0;
};

void TakePooler(const StoredTensors& tensors, int64_t width, HeaderWriter& header,
                std::vector<float>& values) {
  for (const auto& [name, shape] : {std::pair("pooler.dense.weight", Shape{width, width}),
                                    std::pair("pooler.dense.bias", Shape{width})}) {
    const int64_t size = shape.size() == 2 ? width * width : width;
    header.Add(name, shape, size);
    values.resize(values.size() + size);
    const StoredTensor* tensor = FindStored(tensors, name);
    if (!CheckStored(tensor, name, shape).ok()) continue;
    tensor->initializer(shape, Random(0), 0, std::span(values).last(size));
  }
}

}  // namespace

absl::StatusOr<TransformerWeights> TransformerWeights::Open(const Pipeline& pipeline) {
  TransformerWeights weights;
  if (pipeline.transformer == nullptr) return weights;
  const HubModel& hub = *pipeline.transformer;
  const auto refusal = [&](const auto& cause) {
    return BadInput("cannot use the transformer in ", hub.source, ": ", cause);
  };
  const auto& [path, offset, bytes] = hub.weights;
  ASSIGN_OR_RETURN(const StoredTensors tensors,
                   OpenSafetensors(path, offset, bytes < 0 ? std::nullopt : std::optional(bytes)));

  const TransformerShape& shape = pipeline.layout.spec.transformer()->shape;
  Model declared;
  const TransformerParams params(declared, shape, {});
  HeaderWriter header;
  weights.digest_ = Hash64(hub.config, 0);
  for (const auto& [name, text] : hub.tokenizer) weights.digest_ = Hash64(text, weights.digest_);
  for (const ParamSpec& param : declared.params()) {
    const std::string name = HuggingFaceName(param.key);
    const StoredTensor* tensor = FindStored(tensors, name);
    absl::Status usable = CheckStored(tensor, name, param.shape);
    if (usable.ok()) usable = AddToDigest(*tensor, name, param.size(), weights.digest_);
    if (!usable.ok()) return refusal(usable.message());
    weights.stored_[name] = tensor->initializer;
    header.Add(name, param.shape, param.size());
  }
  if (shape.kind != TransformerShape::Kind::kDistilBert) {
    TakePooler(tensors, shape.width, header, weights.pooler_);
  }
  // With room for the tokenizer. MessagePack counts a value's bytes in 32 bits.
  constexpr int64_t kMostBytes = (int64_t{1} << 32) - (int64_t{1} << 27);
  if (header.data_bytes() > kMostBytes) return refusal("it is too large for spaCy's model file");
  weights.header_ = header.Finish();
  return weights;
}

Model TransformerWeights::Starting(const Model& model) const {
  Model started;
  for (const ParamSpec& param : model.params()) {
    const auto stored = stored_.find(HuggingFaceName(param.key));
    started.Add(param.key, param.shape,
                stored != stored_.end() ? stored->second : param.initializer, param.options);
  }
  return started;
}

FileParts TransformerWeights::AsFile(const Model& model, ParamValues& values) const {
  if (stored_.empty()) return {};
  FileParts parts = {header_};
  for (int index = 0; index < std::ssize(model.params()); ++index) {
    const ParamSpec& param = model.params()[index];
    if (HuggingFaceName(param.key).empty()) continue;
    parts.push_back(BytesOfFloats(values.Values({index}), param.size()));
  }
  parts.push_back(BytesOfFloats(pooler_.data(), std::ssize(pooler_)));
  return parts;
}

}  // namespace peertrain::trainer
