#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace peertrain::trainer {

// Bytes [begin, end) of a text.
struct TextToken {
  uint32_t begin = 0;
  uint32_t end = 0;
  // The norm that a tokenizer exception gave it, or null. The Tokenizer owns the string.
  const std::string* norm = nullptr;

  std::string_view In(std::string_view text) const { return text.substr(begin, end - begin); }
};

// Whether a space that is no token follows tokens[i].
inline bool SpaceFollows(std::string_view text, std::span<const TextToken> tokens, size_t i) {
  return tokens[i].end < (i + 1 < tokens.size() ? tokens[i + 1].begin : text.size());
}

// Cuts text as spaCy's rule-based tokenizer does. Not thread-safe: it remembers what it has cut.
class Tokenizer {
 public:
  // `rules` holds the bytes of a pipeline's `tokenizer` file; `origin` names it in errors.
  static absl::StatusOr<Tokenizer> Create(std::string_view rules, const std::string& origin);

  Tokenizer(Tokenizer&&) noexcept;
  Tokenizer& operator=(Tokenizer&&) noexcept;
  ~Tokenizer();

  // `text` must be valid UTF-8 and under 2 GiB. The tokens cover it, except for the single space
  // that may follow each. Fails only if a pattern of the rules exhausts the matcher's limits.
  absl::StatusOr<std::vector<TextToken>> Tokenize(std::string_view text);

  // Of the rules.
  uint64_t digest() const { return digest_; }

 private:
  class Impl;
  Tokenizer(std::unique_ptr<Impl> impl, uint64_t digest);

  std::unique_ptr<Impl> impl_;
  uint64_t digest_;
};

}  // namespace peertrain::trainer
