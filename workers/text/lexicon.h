#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "absl/status/statusor.h"
#include "schema/doc.h"
#include "text/tokenizer.h"

namespace peertrain::trainer {

// A pipeline's `lexeme_norm` table: a word's string id to its norm.
using NormTable = std::unordered_map<uint64_t, std::string>;

// Refuses, by name, a MultiHashEmbed attribute (in upper case) that a Lexicon cannot compute.
absl::Status CheckAttr(const std::string& attr);

// Numbers the distinct words in order of appearance, and computes their features once. Words of
// one spelling differ if an exception gave them different norms or, with the attribute SPACY, if a
// space follows only one of them. Not thread-safe.
class Lexicon {
 public:
  static absl::StatusOr<Lexicon> Create(const std::vector<std::string>& attrs,
                                        NormTable norms = {});

  Lexicon(Lexicon&&) noexcept;
  Lexicon& operator=(Lexicon&&) noexcept;
  ~Lexicon();

  // The word of each token of `text`, which is valid UTF-8.
  std::vector<WordId> Intern(std::string_view text, std::span<const TextToken> tokens);

  // Grows with Intern. The reference stays valid, also when the Lexicon is moved.
  const WordTable& table() const;
  // The memory that it holds.
  int64_t bytes() const;

  // All words in order, from which another Lexicon can learn the same numbers.
  std::string Spellings() const;
  void InternSpellings(std::string_view spellings);
  bool tells_spaces_apart() const;

 private:
  struct State;
  explicit Lexicon(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace peertrain::trainer
