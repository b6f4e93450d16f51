#include "checkpoint/safetensors_header.h"

#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "base/status.h"

namespace peertrain::safetensors {
namespace {

using google::protobuf::Struct;
using google::protobuf::Value;

constexpr char kMetadata[] = "__metadata__";
// Files from other programs have no such entry.
constexpr char kVersionKey[] = "peertrain_format";
constexpr char kVersion[] = "1";
constexpr int kMaxDepth = 16;

// The header is written by hand, as Protobuf's printer would put the keys in a random order.
std::string JsonString(const std::string& text) {
  std::string json = "\"";
  for (const unsigned char byte : text) {
    if (byte < ' ' || byte == '"' || byte == '\\') {
      absl::StrAppend(&json, "\\u", absl::Hex(byte, absl::kZeroPad4));
    } else {
      json += static_cast<char>(byte);
    }
  }
  return json + "\"";
}

// Protobuf 3.21 takes minutes over deeply nested lists. A header needs three levels.
bool NestsTooDeeply(const std::string& json) {
  int depth = 0;
  char quote = 0;
  for (size_t at = 0; at < json.size() && depth <= kMaxDepth; ++at) {
    const char letter = json[at];
    if (quote != 0) {
      if (letter == '\\') ++at;
      if (letter == quote) quote = 0;
    } else if (letter == '"' || letter == '\'') {
      quote = letter;
    } else {
      depth += (letter == '[' || letter == '{') - (letter == ']' || letter == '}');
    }
  }
  return depth > kMaxDepth;
}

// A null value when there is no such field.
const Value& Field(const Value& object, const char* name) {
  const auto& fields = object.struct_value().fields();
  const auto found = fields.find(name);
  return found == fields.end() ? Value::default_instance() : found->second;
}

absl::StatusOr<std::vector<int64_t>> Counts(const Value& tensor, const char* field) {
  const Value& list = Field(tensor, field);
  if (!list.has_list_value()) return BadInput("has no list \"", field, "\"");
  std::vector<int64_t> counts;
  for (const Value& item : list.list_value().values()) {
    // Numbers arrive as doubles, which are exact below 2⁵³.
    const double count = item.kind_case() == Value::kNumberValue ? item.number_value() : -1;
    if (!(count >= 0 && count < 0x1p53 && count == std::floor(count))) {
      return BadInput("has something other than a count in \"", field, "\"");
    }
    counts.push_back(static_cast<int64_t>(count));
  }
  return counts;
}

absl::StatusOr<Tensor> ParseTensor(const Value& entry) {
  Tensor tensor{.dtype = Field(entry, "dtype").string_value()};
  if (tensor.dtype.empty()) return BadInput("has no \"dtype\"");
  ASSIGN_OR_RETURN(tensor.shape, Counts(entry, "shape"));
  ASSIGN_OR_RETURN(const std::vector<int64_t> offsets, Counts(entry, "data_offsets"));
  if (offsets.size() != 2 || offsets[0] > offsets[1]) {
    return BadInput("has data_offsets ", Describe(offsets), ", which are not a begin and an end");
  }
  tensor.begin = offsets[0];
  tensor.end = offsets[1];

  // As a double, so that a huge shape cannot wrap around to the right size.
  double bytes = WidthOf(tensor.dtype);
  for (const int64_t length : tensor.shape) bytes *= static_cast<double>(length);
  if (WidthOf(tensor.dtype) > 0 && bytes != static_cast<double>(tensor.end - tensor.begin)) {
    return BadInput("has ", tensor.end - tensor.begin, " bytes, but ", tensor.dtype, " of shape ",
                    Describe(tensor.shape), " takes ", bytes);
  }
  return tensor;
}

absl::Status CheckExtents(const Tensors& tensors, int64_t data_bytes) {
  std::vector<std::tuple<int64_t, int64_t, std::string>> extents;
  extents.reserve(tensors.size());
  for (const auto& [name, tensor] : tensors) extents.emplace_back(tensor.begin, tensor.end, name);
  std::sort(extents.begin(), extents.end());
  int64_t filled = 0;
  for (const auto& [begin, end, name] : extents) {
    if (begin != filled) {
      return BadInput("tensor ", name, " begins at byte ", begin, " of the data, not at ", filled);
    }
    filled = end;
  }
  if (filled == data_bytes) return absl::OkStatus();
  return BadInput("the file is ", filled > data_bytes ? "cut short" : "too long",
                  ": its tensors take ", filled, " bytes, but ", data_bytes, " follow the header");
}

}  // namespace

absl::StatusOr<std::vector<std::string>> TensorNames(const Model& model) {
  std::vector<std::string> names;
  std::map<std::string, std::string> taken_by = {{kMetadata, "the file's metadata"}};
  for (const ParamSpec& spec : model.params()) {
    const Key& key = spec.key;
    names.push_back(key.layer.empty() ? key.name : key.layer + "." + key.name);
    const auto [other, is_new] = taken_by.emplace(names.back(), key.ToString());
    if (!is_new) {
      return BadInput(other->second, " and ", key.ToString(), " would both be the tensor ",
                      names.back());
    }
  }
  return names;
}

int WidthOf(const std::string& dtype) {
  if (dtype == "F16" || dtype == "BF16") return 2;
  if (dtype == "F32") return 4;
  return dtype == "F64" ? 8 : 0;
}

std::string Describe(const Shape& shape) { return "[" + absl::StrJoin(shape, ", ") + "]"; }

absl::StatusOr<std::string> EncodeHeader(const Model& model) {
  ASSIGN_OR_RETURN(const std::vector<std::string> names, TensorNames(model));
  std::string json = absl::StrCat("{", JsonString(kMetadata), ":{", JsonString(kVersionKey), ":",
                                  JsonString(kVersion), "}");
  int64_t offset = 0;
  for (int index = 0; index < names.size(); ++index) {
    const ParamSpec& spec = model.params()[index];
    const std::string name = JsonString(names[index]);
    if (Value parsed; !google::protobuf::util::JsonStringToMessage(name, &parsed).ok()) {
      return BadInput("the key ", absl::CHexEscape(spec.key.ToString()), " is not UTF-8");
    }
    const int64_t end = offset + spec.size() * int64_t{sizeof(float)};
    absl::StrAppend(&json, ",", name, R"(:{"dtype":"F32","shape":[)",
                    absl::StrJoin(spec.shape, ","), R"(],"data_offsets":[)", offset, ",", end,
                    "]}");
    offset = end;
  }
  json += "}";
  // Aligns the data, for readers that map the file.
  json.append(-json.size() % 8, ' ');
  const uint64_t length = json.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + json;
}

absl::StatusOr<Tensors> ParseHeader(const std::string& json, int64_t data_bytes) {
  if (NestsTooDeeply(json)) return BadInput("the header nests over ", kMaxDepth, " levels deep");
  Struct header;
  if (const auto parsed = google::protobuf::util::JsonStringToMessage(json, &header);
      !parsed.ok()) {
    const std::string cause(parsed.message());
    return BadInput("the header is not valid JSON: ", cause.substr(0, cause.find('\n')));
  }
  if (const auto metadata = header.fields().find(kMetadata); metadata != header.fields().end()) {
    const Value& version = Field(metadata->second, kVersionKey);
    if (version.kind_case() != Value::KIND_NOT_SET && version.string_value() != kVersion) {
      return BadInput("its ", kVersionKey, " is \"", version.string_value(),
                      "\", but this version of peertrain reads only \"", kVersion, "\"");
    }
  }
  Tensors tensors;
  for (const auto& entry : header.fields()) {
    if (entry.first == kMetadata) continue;
    absl::StatusOr<Tensor> tensor = ParseTensor(entry.second);
    if (!tensor.ok()) return BadInput("tensor ", entry.first, " ", tensor.status().message());
    tensors[entry.first] = *std::move(tensor);
  }
  RETURN_IF_ERROR(CheckExtents(tensors, data_bytes));
  return tensors;
}

}  // namespace peertrain::safetensors
