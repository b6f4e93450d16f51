#include "vectors/vocab_folder.h"

#include <cstring>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/status.h"
#include "io/files.h"
#include "io/msgpack.h"
#include "text/string_id.h"

namespace peertrain::trainer {
namespace {

constexpr const char* kKeyAttrs[] = {"ORTH", "LOWER", "NORM", "SHAPE", "PREFIX", "SUFFIX"};

absl::Status DamagedVocabFile(const std::string& path, const std::string& cause) {
  return BadInput(path, " is damaged: ", cause, ". Copy or install the pipeline again.");
}

// A list or map of plain values. A missing file reads as `otherwise`.
absl::StatusOr<nlohmann::json> ReadFlatJson(const std::string& path, nlohmann::json otherwise) {
  std::error_code ignored;
  if (!std::filesystem::exists(path, ignored)) return otherwise;
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  auto json = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (json.type() == otherwise.type()) return json;
  return DamagedVocabFile(path, absl::StrCat("it is no JSON ", otherwise.type_name()));
}

// Pruning leaves NumPy's integers in key2row, which are stored as maps.
std::optional<uint64_t> PlainOrNumpyInteger(const MsgValue& value) {
  if (value.is_integer()) return value.integer;
  const std::string_view type = value["type"].bytes;
  const std::string_view data = value["data"].bytes;
  if (!type.starts_with("<i") && !type.starts_with("<u")) return std::nullopt;
  if (data.size() != 4 && data.size() != 8) return std::nullopt;
  uint64_t integer = 0;
  std::memcpy(&integer, data.data(), data.size());
  return integer;
}

absl::Status ReadKeys(const std::string& path, const NpyTable& table, VectorCatalog& catalog) {
  std::vector<bool> usable(table.rows);
  std::vector<float> numbers(table.width);
  for (int64_t row = 0; row < table.rows; ++row) {
    table.CopyRow(row, numbers);
    usable[row] = AllFinite(numbers);
  }
  ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  const std::optional<MsgValue> map = ParseMsgpack(bytes);
  if (!map || !map->is_map()) return DamagedVocabFile(path, "it is no MessagePack map");
  catalog.row_of_key.reserve(map->items.size() / 2);
  int64_t unusable = 0;
  for (size_t i = 0; i + 1 < map->items.size(); i += 2) {
    const std::optional<uint64_t> key = PlainOrNumpyInteger(map->items[i]);
    const std::optional<uint64_t> row = PlainOrNumpyInteger(map->items[i + 1]);
    if (!key || !row || *row >= usable.size()) {
      return DamagedVocabFile(
          path, absl::StrCat("entry ", i / 2 + 1, " is not a key and one of the ", table.rows,
                             " rows of the table"));
    }
    if (usable[*row]) {
      catalog.row_of_key[*key] = static_cast<int32_t>(*row);
    } else {
      ++unusable;
    }
  }
  if (unusable > 0) {
    catalog.warnings.push_back(
        absl::StrCat("words left out for NaN or infinity in their vectors: ", unusable));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::string> ReadVectorsAttr(const std::string& folder) {
  const std::string path = folder + "/vectors.cfg";
  ASSIGN_OR_RETURN(const nlohmann::json config, ReadFlatJson(path, nlohmann::json::object()));
  if (const auto mode = config.find("mode"); mode != config.end() && *mode != "default") {
    if (*mode == "floret") return RefuseFloret(folder);
    return DamagedVocabFile(path, "its mode is neither default nor floret");
  }
  const auto attr = config.find("attr");
  if (attr == config.end()) return "ORTH";
  for (const char* name : kKeyAttrs) {
    if (*attr == name || *attr == StringId(name)) return name;
  }
  return BadInput(path, ": peertrain cannot look vectors up by this attr. Use vectors by ORTH, ",
                  "LOWER, NORM, SHAPE, PREFIX or SUFFIX.");
}

absl::StatusOr<VectorCatalog> ReadVocabFolder(const std::string& folder, const NpyTable& table) {
  VectorCatalog catalog = {.format = "spaCy"};
  ASSIGN_OR_RETURN(catalog.attr, ReadVectorsAttr(folder));
  RETURN_IF_ERROR(ReadKeys(folder + "/key2row", table, catalog));
  ASSIGN_OR_RETURN(nlohmann::json strings,
                   ReadFlatJson(folder + "/strings.json", nlohmann::json::array()));
  for (nlohmann::json& item : strings) {
    auto* word = item.get_ptr<std::string*>();
    if (word != nullptr && catalog.row_of_key.contains(StringId(*word))) {
      catalog.words.push_back(std::move(*word));
    }
  }
  return catalog;
}

std::string VectorsConfig(const std::string& attr) {
  const std::string more = attr == "ORTH" ? "" : absl::StrCat(R"(,"attr":)", StringId(attr));
  return absl::StrCat(R"({"mode":"default")", more, "}\n");
}

absl::Status RefuseFloret(const std::string& path) {
  return BadInput(path, " holds floret vectors, which peertrain does not support. Use a table of ",
                  "whole words, such as the .vec file that floret and fastText also write, or set ",
                  "include_static_vectors = false and name no vectors.");
}

}  // namespace peertrain::trainer
