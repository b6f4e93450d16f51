#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "schema/subword.h"

namespace peertrain::trainer {

// The names of the files that a tokenizer can consist of.
inline constexpr const char* kTokenizerFiles[] = {
    "tokenizer.json", "tokenizer_config.json",   "vocab.txt",        "vocab.json",
    "merges.txt",     "special_tokens_map.json", "added_tokens.json"};

// WordPiece or byte-level BPE, with the ids and offsets of AutoTokenizer in transformers 5.
class SubwordTokenizer {
 public:
  // `files`: contents by file name, whichever of kTokenizerFiles the model has. `model_type` is
  // config.json's: "bert", "distilbert" or "roberta". `source` names the model in messages.
  // Whatever is damaged or not supported is bad input.
  static absl::StatusOr<std::shared_ptr<const SubwordTokenizer>> Create(
      const std::map<std::string, std::string>& files, const std::string& model_type,
      const std::string& source);
  ~SubwordTokenizer();

  // Replaces `pieces`, with the special ones around the text. Never truncates or pads. Requires
  // valid UTF-8, of less than 256 MiB. Thread-safe.
  //
  // Pieces can share a character, and RoBERTa's pieces of only spaces stand for no bytes.
  void Split(std::string_view text, std::vector<Subword>& pieces) const;

  // One more than the largest id.
  int32_t size() const;
  // tokenizer_config.json's model_max_length, or 0 where it is absent or huge.
  int64_t max_length() const;
  // About the memory it holds.
  int64_t bytes() const;

 private:
  class Pipeline;

  explicit SubwordTokenizer(std::unique_ptr<const Pipeline> pipeline);

  std::unique_ptr<const Pipeline> pipeline_;
};

}  // namespace peertrain::trainer
