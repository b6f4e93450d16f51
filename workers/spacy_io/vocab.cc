#include "spacy_io/vocab.h"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <span>
#include <utility>

#include "base/status.h"
#include "io/msgpack.h"
#include "spacy_io/model_file.h"
#include "text/unicode.h"

namespace peertrain::trainer {
namespace {

constexpr char kLookupsFile[] = "vocab/lookups.bin";
constexpr char kStringsFile[] = "vocab/strings.json";

// Empty if there is no such file.
absl::StatusOr<std::string> ReadVocabFile(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored) ? ReadFile(path) : std::string();
}

std::string JsonList(std::initializer_list<std::span<const std::string_view>> parts) {
  size_t bytes = 3;
  for (const auto& part : parts) {
    for (const std::string_view string : part) bytes += string.size() + 3;
  }
  std::string text = "[";
  text.reserve(bytes + bytes / 8);  // Room for escapes.
  for (const auto& part : parts) {
    for (const std::string_view string : part) {
      if (text.size() > 1) text += ',';
      text += nlohmann::json(string).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    }
  }
  text += "]\n";
  return text;
}

}  // namespace

absl::StatusOr<NormTable> ReadNorms(const std::string& dir) {
  const std::string path = std::filesystem::path(dir) / kLookupsFile;
  NormTable norms;
  ASSIGN_OR_RETURN(const std::string bytes, ReadVocabFile(path));
  if (bytes.empty()) return norms;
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

absl::Status KeepLookups(const std::string& dir, Pipeline& pipeline) {
  ASSIGN_OR_RETURN(std::string bytes, ReadVocabFile(std::filesystem::path(dir) / kLookupsFile));
  if (!bytes.empty()) (*pipeline.kept)[kLookupsFile] = std::move(bytes);
  return absl::OkStatus();
}

void UseVectors(std::shared_ptr<const Vectors> vectors, Pipeline& pipeline) {
  pipeline.vectors = vectors;
  VectorsSpec& spec = pipeline.layout.spec.vectors;
  spec = {.width = vectors->width(),
          .attr = vectors->attr(),
          .last_row = vectors->Row(vectors->rows() - 1)};
  spec.find = [vectors = std::move(vectors)](uint64_t key) {
    const int64_t row = vectors->Find(key);
    return row >= 0 ? vectors->Row(row) : nullptr;
  };
}

absl::Status KeepStrings(const std::set<std::string>& dirs, Pipeline& pipeline) {
  std::vector<std::string_view> strings;
  for (const HeadSpec& head : pipeline.layout.spec.heads) {
    const std::vector<std::string>& labels = head.NamesIn(pipeline.labels);
    strings.insert(strings.end(), labels.begin(), labels.begin() + head.labels);
  }
  std::vector<nlohmann::json> lists;
  for (const std::string& dir : dirs) {
    const std::string path = std::filesystem::path(dir) / kStringsFile;
    ASSIGN_OR_RETURN(const std::string text, ReadVocabFile(path));
    if (text.empty()) continue;
    const auto& list = lists.emplace_back(nlohmann::json::parse(text, nullptr, false));
    if (!list.is_array()) return Unusable(path, BadInput("it is not a JSON list"));
    for (const nlohmann::json& item : list) {
      if (item.is_string()) strings.emplace_back(item.get_ref<const std::string&>());
    }
  }
  std::sort(strings.begin(), strings.end());
  strings.erase(std::unique(strings.begin(), strings.end()), strings.end());

  // These may be millions, so they are neither sorted nor copied.
  std::vector<std::string_view> words;
  if (pipeline.vectors != nullptr) words = pipeline.vectors->Words();
  std::erase_if(words, [&](std::string_view word) {
    return std::binary_search(strings.begin(), strings.end(), word);
  });
  (*pipeline.kept)[kStringsFile] = JsonList({strings, words});
  return absl::OkStatus();
}

}  // namespace peertrain::trainer
