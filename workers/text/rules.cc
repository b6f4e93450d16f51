#include "text/rules.h"

#include "absl/strings/ascii.h"
#include "base/status.h"
#include "io/files.h"
#include "io/msgpack.h"
#include "text/string_id.h"
#include "text/unicode.h"

namespace peertrain::trainer {
namespace {

struct PatternField {
  const char* key;
  std::optional<std::string> TokenizerRules::*member;
};

constexpr PatternField kPatterns[] = {
    {"prefix_search", &TokenizerRules::prefix_search},
    {"suffix_search", &TokenizerRules::suffix_search},
    {"infix_finditer", &TokenizerRules::infix_finditer},
    {"token_match", &TokenizerRules::token_match},
    {"url_match", &TokenizerRules::url_match},
};

bool IsText(const MsgValue& value) { return value.is_bytes() && IsValidUtf8(value.bytes); }

// Keys are attribute ids or, in exceptions that users added, names.
uint64_t AttrId(const MsgValue& key) {
  return key.is_integer() ? key.integer : StringId(absl::AsciiStrToUpper(std::string(key.bytes)));
}

std::optional<std::vector<ExceptionToken>> ParseException(std::string_view text,
                                                          const MsgValue& list) {
  static const uint64_t orth = StringId("ORTH");
  static const uint64_t norm = StringId("NORM");
  std::vector<ExceptionToken> tokens;
  std::string spelled;
  for (const MsgValue& attrs : list.items) {
    if (!attrs.is_map()) return std::nullopt;
    ExceptionToken& token = tokens.emplace_back();
    for (size_t i = 0; i < attrs.items.size(); i += 2) {
      const uint64_t attr = AttrId(attrs.items[i]);
      if ((attr != orth && attr != norm) || !IsText(attrs.items[i + 1])) return std::nullopt;
      (attr == orth ? token.text : token.norm) = attrs.items[i + 1].bytes;
    }
    if (token.text.empty()) return std::nullopt;
    spelled += token.text;
  }
  if (spelled != text) return std::nullopt;
  return tokens;
}

}  // namespace

absl::StatusOr<TokenizerRules> ParseRules(std::string_view bytes) {
  const std::optional<MsgValue> root = ParseMsgpack(bytes);
  if (!root || !(*root)["exceptions"].is_map()) {
    return BadInput("it is damaged, or not the file of spaCy's rule-based tokenizer");
  }
  TokenizerRules rules;
  for (const PatternField& field : kPatterns) {
    const MsgValue& pattern = (*root)[field.key];
    if (pattern.is_nil()) continue;
    if (!IsText(pattern)) return BadInput(field.key, " is not a pattern");
    rules.*field.member = std::string(pattern.bytes);
  }
  const MsgValue& faster = (*root)["faster_heuristics"];
  rules.faster_heuristics = faster.is_nil() || faster.integer != 0;

  const std::vector<MsgValue>& entries = (*root)["exceptions"].items;
  for (size_t i = 0; i < entries.size(); i += 2) {
    const std::string_view text = entries[i].bytes;
    std::optional<std::vector<ExceptionToken>> tokens = ParseException(text, entries[i + 1]);
    if (!tokens) {
      return BadInput("the exception ", Quoted(text),
                      " is not a list of tokens, with ORTH and maybe NORM, that spell it");
    }
    if (!text.empty()) rules.exceptions.emplace(text, *std::move(tokens));
  }
  return rules;
}

std::string SerializeRules(const TokenizerRules& rules) {
  MsgWriter out;
  out.Map(std::size(kPatterns) + 2);
  for (const PatternField& field : kPatterns) {
    const std::optional<std::string>& pattern = rules.*field.member;
    out.String(field.key);
    pattern ? out.String(*pattern) : out.Nil();
  }
  out.String("exceptions").Map(rules.exceptions.size());
  for (const auto& [text, tokens] : rules.exceptions) {
    out.String(text).Array(tokens.size());
    for (const ExceptionToken& token : tokens) {
      out.Map(token.norm.empty() ? 1 : 2).Integer(StringId("ORTH")).String(token.text);
      if (!token.norm.empty()) out.Integer(StringId("NORM")).String(token.norm);
    }
  }
  return out.String("faster_heuristics").Bool(rules.faster_heuristics).Take();
}

}  // namespace peertrain::trainer
