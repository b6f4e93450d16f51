#pragma once

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "text/regex.h"
#include "text/rules.h"
#include "text/string_map.h"
#include "text/tokenizer.h"

namespace peertrain::trainer {

// The tokenizer's first pass, over one chunk: a run of whitespace, or a run without any.
class ChunkSplitter {
 public:
  // `rules` must outlive the splitter and its tokens.
  static absl::StatusOr<ChunkSplitter> Create(const TokenizerRules& rules);

  // Tokens that cover `chunk`, with offsets into it.
  std::vector<TextToken> Split(std::string_view chunk, bool use_exceptions);

  // The tokens of the exception that spells `text`, or null.
  const std::vector<TextToken>* FindException(std::string_view text) const {
    return Find(exceptions_, text);
  }

  bool HasAffixOrInfix(std::string_view text);

  // Whether a pattern gave up since the last call, which makes the tokens unreliable.
  bool TakeGaveUp();

 private:
  void SplitStem(std::string_view stem, uint32_t offset, std::vector<TextToken>& tokens);

  Regex prefix_;
  Regex suffix_;
  Regex infix_;
  Regex token_;
  Regex url_;
  StringMap<std::vector<TextToken>> exceptions_;
};

// Appends `tokens`, moved right by `offset` bytes.
inline void AppendShifted(std::span<const TextToken> tokens, uint32_t offset,
                          std::vector<TextToken>& out) {
  for (const TextToken& token : tokens) {
    out.push_back({token.begin + offset, token.end + offset, token.norm});
  }
}

}  // namespace peertrain::trainer
