#include "formats/json_records.h"

#include "absl/strings/ascii.h"
#include "io/files.h"

namespace peertrain::trainer {
namespace {

static_assert(ByteStream::kPadding >= simdjson::SIMDJSON_PADDING);

// Longer records are scanned for their end first, and their parser's memory is not kept.
constexpr size_t kLongRecordBytes = 8 << 20;

constexpr size_t kTokenPartBytes = 256 << 10;
constexpr int64_t kParsedBytesPerByte = 4;

bool StartsSurrogate(std::string_view text, std::string_view third_digits) {
  return text.size() >= 6 && (text.starts_with("\\ud") || text.starts_with("\\uD")) &&
         third_digits.find(absl::ascii_tolower(text[3])) != std::string_view::npos;
}

// What Python's json module writes, but simdjson refuses: NaN, Infinity, integers of any length,
// and half of an emoji. The last is one code point before and after.
std::string WithoutPythonisms(std::string_view text) {
  std::string out;
  bool in_string = false;
  while (!text.empty()) {
    size_t size = 1;
    const char* replacement = nullptr;
    if (text[0] == '"') {
      in_string = !in_string;
    } else if (StartsSurrogate(text, "89ab") && StartsSurrogate(text.substr(6), "cdef")) {
      size = 12;
    } else if (StartsSurrogate(text, "89abcdef")) {
      size = 6;
      replacement = "\\ufffd";
    } else if (text[0] == '\\') {
      size = std::min<size_t>(2, text.size());
    } else if (!in_string && (absl::ascii_isalnum(text[0]) || text[0] == '-')) {
      const std::string_view word = text.substr(0, text.find_first_of(",]} \t\n\""));
      size = word.size();
      const bool is_huge =
          size > 19 && word.find_first_not_of("-0123456789") == std::string_view::npos;
      if (is_huge || word == "NaN" || word == "Infinity" || word == "-Infinity")
        replacement = "null";
    }
    out += replacement != nullptr ? replacement : text.substr(0, size);
    text.remove_prefix(size);
  }
  return out;
}

std::string CauseOf(simdjson::error_code error) {
  switch (error) {
    case simdjson::DEPTH_ERROR:
      return absl::StrCat("it is nested over ", simdjson::DEFAULT_MAX_DEPTH, " deep");
    case simdjson::STRING_ERROR:
      return "a string has a backslash that starts no escape";
    case simdjson::UNESCAPED_CHARS:
      return "a string has a tab or another control character, which must be escaped";
    case simdjson::NUMBER_ERROR:
      return "a number is malformed or out of range";
    default:
      return "a comma, colon, bracket or double quote is missing or out of place";
  }
}

}  // namespace

absl::StatusOr<std::optional<JsonElement>> JsonRecords::Next() {
  context_.document = 0;
  while (true) {
    token_cuts_.clear();
    const char first = SkipToValue();
    const bool is_item = in_array_ || in_paragraphs_;
    context_.line = source_.line();
    if (first == 0) {
      if (!is_item) return std::nullopt;
      return context_.Error("the file ends inside a JSON array. Copy it again, or make it anew.");
    }
    if (first == ']' && is_item) {
      source_.Skip(1);
      if (std::exchange(in_paragraphs_, false)) {
        ASSIGN_OR_RETURN(const std::string_view rest_of_object, Scan(/*depth=*/1));
        source_.Skip(rest_of_object.size());
      } else {
        in_array_ = false;
      }
      continue;
    }
    if (first != '{' && first != '[') {
      std::string_view text = source_.Peek(256);
      return context_.Error(Quoted(TakeLine(text)),
                            R"( is no JSON record, such as {"text": "..."} or ["...", {...}].)");
    }
    if (first == '[' && !is_item) {
      const std::string_view text = source_.Peek(256).substr(0, 256);
      const size_t second = text.find_first_not_of(" \t\n", 1);
      in_array_ = second == std::string_view::npos || text[second] != '"';
      if (in_array_) {
        source_.Skip(1);
        continue;
      }
    }
    if (is_item) {
      context_.document = items_ + 1;
    } else if (const std::optional<JsonElement> record = TryLine()) {
      return record;
    }
    const bool was_in_paragraphs = in_paragraphs_;
    ASSIGN_OR_RETURN(record_, Scan(/*depth=*/0));
    source_.Skip(record_.size());
    if (in_paragraphs_ != was_in_paragraphs) continue;
    ++items_;
    return ParseRecord();
  }
}

void JsonRecords::Release() {
  if (parser_.capacity() > kLongRecordBytes) parser_ = simdjson::dom::parser();
}

char JsonRecords::SkipToValue() {
  while (true) {
    const std::string_view text = source_.Peek(kByteOrderMark.size());
    if (text.empty()) return 0;
    if (const size_t size = std::min(text.find_first_not_of(" \t\n,"), text.size()); size > 0) {
      source_.Skip(size);
    } else if (text.starts_with(kByteOrderMark)) {
      source_.Skip(kByteOrderMark.size());
    } else if (text.starts_with('#') || text.starts_with("//")) {
      if (!source_.NextLine()) return 0;
    } else {
      return text[0];
    }
  }
}

std::optional<JsonElement> JsonRecords::TryLine() {
  if (tried_line_ == source_.line()) return std::nullopt;
  tried_line_ = source_.line();
  std::string_view window = source_.Peek(1);
  size_t end = window.find('\n');
  while (end == std::string_view::npos) {
    const size_t searched = window.size();
    if (searched > kLongRecordBytes || !source_.Extend(window)) return std::nullopt;
    end = window.find('\n', searched);
  }
  JsonElement record;
  const auto error = parser_.parse(window.data(), end, /*realloc_if_needed=*/false).get(record);
  if (error != simdjson::SUCCESS) return std::nullopt;
  if (Member(record, "paragraphs") && !Member(record, "text")) return std::nullopt;
  most_bytes_ = std::max<int64_t>(most_bytes_, (1 + kParsedBytesPerByte) * end);
  source_.Skip(end);
  return record;
}

absl::StatusOr<std::string_view> JsonRecords::Scan(int depth) {
  const auto error = [&](const char* cause) {
    return context_.Error("the record is not valid JSON: ", cause, ".");
  };
  std::string_view window = source_.Peek(1);
  size_t at = 0;
  const auto has_more = [&] {
    while (at >= window.size()) {
      if (!source_.Extend(window)) return false;
    }
    return true;
  };
  const bool is_object = window.starts_with('{');
  bool may_have_paragraphs = is_object && !in_paragraphs_;
  // Where the last string of the outermost object lies, which before a list is its key.
  size_t key_begin = 0;
  size_t key_size = 0;
  const auto key_is = [&](std::string_view key) {
    return window.substr(key_begin, key_size) == key;
  };
  bool in_tokens = false;
  // The last character that is no whitespace.
  char last = ',';
  while (has_more()) {
    const char c = window[at++];
    if (c <= ' ' && c >= 0) continue;
    if (c == '"') {
      const size_t begin = at;
      while (has_more() && window[at] != '"' && window[at] != '\n')
        at += window[at] == '\\' ? 2 : 1;
      if (at >= window.size() || window[at] == '\n')
        return error("a string is not closed on its line");
      if (depth == 1) {
        key_begin = begin;
        key_size = at - begin;
        if (key_is("text")) may_have_paragraphs = false;
      }
      ++at;
    } else if (c == '{' || c == '[') {
      // Without this, a record that is cut short would swallow all that follow.
      if (last != ',' && last != ':' && last != '[')
        return error("a bracket or a comma is missing");
      if (c == '[' && depth == 1 && is_object) {
        if (may_have_paragraphs && key_is("paragraphs")) {
          in_paragraphs_ = true;
          return window.substr(0, at);
        }
        in_tokens = token_cuts_.empty() && key_is("tokens");
        if (in_tokens) token_cuts_.push_back(at - 1);
      }
      if (++depth > simdjson::DEFAULT_MAX_DEPTH)
        return error(CauseOf(simdjson::DEPTH_ERROR).c_str());
    } else if (c == '}' || c == ']') {
      if (--depth == 0) return window.substr(0, at);
      if (depth == 1 && std::exchange(in_tokens, false)) token_cuts_.push_back(at - 1);
    } else if (c == ',' && in_tokens && depth == 2 && at - token_cuts_.back() > kTokenPartBytes) {
      token_cuts_.push_back(at - 1);
    }
    last = c;
  }
  return error("the file ends inside it");
}

absl::StatusOr<JsonElement> JsonRecords::ParseRecord() {
  std::string rest;
  if (!token_cuts_.empty()) {
    (rest = record_.substr(0, token_cuts_.front() + 1)) += record_.substr(token_cuts_.back());
    rest.reserve(rest.size() + ByteStream::kPadding);
  }
  const std::string_view text = rest.empty() ? record_ : rest;
  most_bytes_ = std::max<int64_t>(most_bytes_, record_.size() + kParsedBytesPerByte * text.size());
  return Parse(text, parser_);
}

absl::StatusOr<JsonArray> JsonRecords::TokenPart(size_t part) {
  std::string list(
      record_.substr(token_cuts_[part], token_cuts_[part + 1] + 1 - token_cuts_[part]));
  list.front() = '[';
  list.back() = ']';
  list.reserve(list.size() + ByteStream::kPadding);
  ASSIGN_OR_RETURN(const JsonElement parsed, Parse(list, part_parser_));
  return *As<JsonArray>(parsed);
}

absl::StatusOr<JsonElement> JsonRecords::Parse(std::string_view text,
                                               simdjson::dom::parser& parser) const {
  JsonElement record;
  auto error = parser.parse(text.data(), text.size(), /*realloc_if_needed=*/false).get(record);
  if (error != simdjson::SUCCESS) {
    const std::string mended = WithoutPythonisms(text);
    error = parser.parse(mended.data(), mended.size(), /*realloc_if_needed=*/true).get(record);
  }
  if (error == simdjson::MEMALLOC) return absl::ResourceExhaustedError("out of memory");
  if (error == simdjson::SUCCESS) return record;
  return context_.Error("the record is not valid JSON: ", CauseOf(error), ".");
}

}  // namespace peertrain::trainer
