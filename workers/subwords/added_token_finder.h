#pragma once

#include <bitset>
#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "schema/subword.h"
#include "subwords/tokenizer_spec.h"

namespace peertrain::trainer {

// Finds added tokens in a text: the leftmost first, and of those the longest.
class AddedTokenFinder {
 public:
  // Looks for `spelling`, which is the token's content or the normalized form of that.
  void Add(std::string_view spelling, const AddedToken& token);

  // In order, with the white space that they take in. Takes valid UTF-8.
  std::vector<Subword> FindAll(std::string_view text) const;

  int64_t bytes() const;

 private:
  // The longest token at `begin`, or null. Sets `end` if there is one.
  const AddedToken* LongestAt(std::string_view text, size_t begin, size_t& end) const;

  // A trie, whose root is node 0. An edge's key is its node * 256 + its byte.
  absl::flat_hash_map<int64_t, int64_t> edges_;
  absl::flat_hash_map<int64_t, AddedToken> tokens_by_node_;
  std::bitset<256> first_bytes_;
};

}  // namespace peertrain::trainer
