// The files of tokenizers with a handful of tokens.
#pragma once

#include <map>
#include <string>

#include "absl/strings/str_replace.h"
#include "support/test.h"

namespace peertrain::trainer {

using TinyFiles = std::map<std::string, std::string>;

inline TinyFiles TinyBert(const std::string& config = "{}") {
  return {{"vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\n##a\nab\n##b\ne\n,\n中\né\nA\n"},
          {"tokenizer_config.json", config}};
}

inline TinyFiles TinyRoberta(const std::string& config = "{}") {
  return {{"vocab.json", R"({"<s>": 0, "<pad>": 1, "</s>": 2, "<unk>": 3, "<mask>": 4, "a": 5,
             "b": 6, "Ġ": 7, "ab": 8, "Ġa": 9, "aa": 10, "Ã": 11, "©": 12, "'": 13, "s": 14,
             "'s": 15})"},
          {"merges.txt", "#version: 0.2\na b\nĠ a\na a\n' s\n"},
          {"tokenizer_config.json", config}};
}

inline constexpr char kWordPieceJson[] = R"({
  "truncation": {"max_length": 3}, "padding": {"strategy": {"Fixed": 16}},
  "normalizer": {"type": "BertNormalizer", "lowercase": false},
  "pre_tokenizer": {"type": "BertPreTokenizer"},
  "post_processor": {"type": "TemplateProcessing",
    "single": [{"Sequence": {"id": "A"}}, {"SpecialToken": {"id": "[SEP]"}}],
    "special_tokens": {"[SEP]": {"ids": [2]}}},
  "model": {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "+",
    "max_input_chars_per_word": 3,
    "vocab": {"[UNK]": 0, "[CLS]": 1, "[SEP]": 2, "a": 3, "+a": 4, "##a": 5}}})";

inline constexpr char kBytePairJson[] = R"({
  "added_tokens": [{"id": 2, "content": "<mask>", "special": true, "lstrip": true}],
  "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
  "post_processor": {"type": "RobertaProcessing", "cls": ["<s>", 0], "sep": ["</s>", 1]},
  "model": {"type": "BPE", "dropout": null, "merges": ["a b"],
    "vocab": {"<s>": 0, "</s>": 1, "<mask>": 2, "a": 3, "b": 4, "ab": 5, "Ġ": 6}}})";

inline TinyFiles TinyJson(const std::string& json, const std::string& config = "{}") {
  return {{"tokenizer.json", json}, {"tokenizer_config.json", config}};
}

inline std::string Edited(const std::string& text, const std::string& from, const std::string& to) {
  REQUIRE(text.find(from) != std::string::npos);
  return absl::StrReplaceAll(text, {{from, to}});
}

}  // namespace peertrain::trainer
