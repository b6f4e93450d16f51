#include "spacy_io/transformer_shim.h"

#include <bit>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/status.h"
#include "huggingface/pickled_weights.h"
#include "io/mapped_file.h"
#include "io/msgpack.h"
#include "spacy_io/model_file.h"
#include "subwords/subword_tokenizer.h"

namespace peertrain::trainer {
namespace {

using ShimJson = nlohmann::json;

ShimJson AsJson(const MsgValue& value) {
  if (value.kind == MsgValue::Kind::kBool) return value.integer != 0;
  if (value.kind == MsgValue::Kind::kFloat) return std::bit_cast<double>(value.integer);
  if (value.is_integer()) return static_cast<int64_t>(value.integer);
  if (value.is_bytes()) return std::string(value.bytes);
  if (value.is_array()) {
    ShimJson list = ShimJson::array();
    for (const MsgValue& item : value.items) list.push_back(AsJson(item));
    return list;
  }
  if (!value.is_map()) return nullptr;
  ShimJson object = ShimJson::object();
  for (size_t i = 0; i + 1 < value.items.size(); i += 2) {
    // The keys of id2label are numbers.
    const MsgValue& key = value.items[i];
    object[key.is_bytes() ? std::string(key.bytes) : std::to_string(key.integer)] =
        AsJson(value.items[i + 1]);
  }
  return object;
}

std::optional<MsgValue> FindShim(std::string_view file) {
  const std::optional<MsgValue> root = ParseMsgpack(file);
  if (!root) return std::nullopt;
  for (const MsgValue& of_node : (*root)["shims"].items) {
    if (!of_node.items.empty()) return ParseMsgpack(of_node.items.front().bytes);
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<HubModel> ReadShim(const std::string& path) {
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) {
    return FindHubModel(path);
  }
  ASSIGN_OR_RETURN(const std::unique_ptr<MappedFile> file, MappedFile::Open(path));
  const std::optional<MsgValue> shim = FindShim(file->bytes());
  if (!shim) return Unusable(path, BadInput("it is truncated or damaged, or has no transformer"));
  const std::string_view state = (*shim)["state"].bytes;
  constexpr size_t kLengthBytes = 8;
  if (state.size() <= kLengthBytes) {
    return Unusable(path, BadInput("its transformer has no weights, as before any training"));
  }
  HubModel model{
      .source = path,
      .config = AsJson((*shim)["config"]).dump(2, ' ', false, ShimJson::error_handler_t::replace),
      .weights = {path, state.data() - file->bytes().data(), std::ssize(state)}};
  for (const char* name : kTokenizerFiles) {
    const MsgValue& content = (*shim)["tokenizer"][name];
    if (content.is_bytes()) model.tokenizer[name] = content.bytes;
  }
  // The JSON header of a safetensors file starts here. Earlier versions used torch.save.
  if (state[kLengthBytes] == '{') return model;
  ASSIGN_OR_RETURN(model.weights, ConvertPickled(model.weights));
  return model;
}

std::string BeginShim(const HubModel& model, size_t weights_bytes) {
  std::string config;
  ShimJson::to_msgpack(ShimJson::parse(model.config), config);
  MsgWriter out;
  out.Map(5).String("config").Packed(config);
  out.String("_init_tokenizer_config").Map(0).String("_init_transformer_config").Map(0);
  out.String("tokenizer").Map(model.tokenizer.size());
  for (const auto& [name, content] : model.tokenizer) out.String(name).Binary(content);
  return out.String("state").BeginBinary(weights_bytes).Take();
}

}  // namespace peertrain::trainer
