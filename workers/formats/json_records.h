#pragma once

#include <simdjson.h>

#include <optional>
#include <string_view>
#include <vector>

#include "formats/format_reader.h"
#include "formats/text_source.h"

namespace peertrain::trainer {

using JsonElement = simdjson::dom::element;
using JsonArray = simdjson::dom::array;
using JsonObject = simdjson::dom::object;

// Nothing if it has another type.
template <typename T>
std::optional<T> As(JsonElement value) {
  T result = {};
  if (value.get(result) != simdjson::SUCCESS) return std::nullopt;
  return result;
}

// Nothing if `value` is no object, or the member is absent or null.
inline std::optional<JsonElement> Member(JsonElement value, std::string_view key) {
  JsonElement member;
  if (value.at_key(key).get(member) != simdjson::SUCCESS || member.is_null()) return std::nullopt;
  return member;
}

template <typename T>
std::optional<T> MemberAs(JsonElement value, std::string_view key) {
  const std::optional<JsonElement> member = Member(value, key);
  return member ? As<T>(*member) : std::nullopt;
}

// Gives a file's records one at a time, whether they are lines, run over several lines, or are the
// items of an array. In spaCy 2's JSON, where one object can hold a whole corpus, they are the
// paragraphs.
class JsonRecords {
 public:
  JsonRecords(TextSource& source, ReadContext& context) : source_(source), context_(context) {}

  // Valid until the next call. Nothing after the last.
  absl::StatusOr<std::optional<JsonElement>> Next();
  // The "tokens" of a record that is not one short line are taken out, which leaves an empty list,
  // and are parsed in parts: they are most of its text, and parsing takes four times that.
  size_t token_parts() const { return token_cuts_.empty() ? 0 : token_cuts_.size() - 1; }
  // Valid until the next call.
  absl::StatusOr<JsonArray> TokenPart(size_t part);

  // The most memory that a record has taken, roughly.
  int64_t most_bytes() const { return most_bytes_; }
  // Ends the last record early, so that a long one frees its memory.
  void Release();
  bool in_paragraphs() const { return in_paragraphs_; }

 private:
  // The next character that is in no whitespace or comment, or 0 at the end.
  char SkipToValue();
  std::optional<JsonElement> TryLine();
  // The text up to where `depth` open brackets, or else the first, are closed; or up to the first
  // of an object's paragraphs, which sets in_paragraphs_.
  absl::StatusOr<std::string_view> Scan(int depth);
  absl::StatusOr<JsonElement> ParseRecord();
  absl::StatusOr<JsonElement> Parse(std::string_view text, simdjson::dom::parser& parser) const;

  TextSource& source_;
  ReadContext& context_;
  simdjson::dom::parser parser_;
  simdjson::dom::parser part_parser_;
  std::string_view record_;
  // In record_: the brackets of its tokens, and the commas between the parts.
  std::vector<size_t> token_cuts_;
  int64_t most_bytes_ = 0;
  bool in_array_ = false;
  bool in_paragraphs_ = false;
  int64_t items_ = 0;
  // The last line that was not one whole record.
  int64_t tried_line_ = 0;
};

}  // namespace peertrain::trainer
