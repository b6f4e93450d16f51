#include "subwords/added_token_finder.h"

#include <algorithm>

#include "subwords/characters.h"
#include "subwords/piece_model.h"
#include "text/unicode.h"

namespace peertrain::trainer {
namespace {

bool TouchesWord(std::string_view text, size_t begin, size_t end) {
  return (begin > 0 && IsWordChar(CharAt(text, PreviousOffset(text, begin)))) ||
         (end < text.size() && IsWordChar(CharAt(text, end)));
}

}  // namespace

void AddedTokenFinder::Add(std::string_view spelling, const AddedToken& token) {
  if (spelling.empty()) return;
  first_bytes_.set(static_cast<unsigned char>(spelling.front()));
  int64_t node = 0;
  for (const unsigned char byte : spelling) {
    node = edges_.emplace(node * 256 + byte, std::ssize(edges_) + 1).first->second;
  }
  tokens_by_node_.emplace(node, token);
}

std::vector<Subword> AddedTokenFinder::FindAll(std::string_view text) const {
  std::vector<Subword> found;
  // The end of the last one found.
  size_t taken = 0;
  for (size_t next = 0; next < text.size();) {
    size_t begin = next++;
    if (!first_bytes_[static_cast<unsigned char>(text[begin])]) continue;
    const AddedToken* token = LongestAt(text, begin, next);
    if (token == nullptr || token->passed_over) continue;
    size_t end = next;
    if (token->single_word && TouchesWord(text, begin, end)) continue;
    if (token->lstrip) {
      begin =
          begin <= taken ? taken : taken + SkipWhiteSpaceBack(text.substr(taken), begin - taken);
    }
    if (token->rstrip) end = SkipWhiteSpace(text, std::max(end, taken));
    // A token of white space can lie within what the last one took in.
    if (begin >= end) continue;
    found.push_back({token->id, static_cast<int32_t>(begin), static_cast<int32_t>(end)});
    taken = end;
  }
  return found;
}

int64_t AddedTokenFinder::bytes() const { return TableBytes(edges_) + TableBytes(tokens_by_node_); }

const AddedToken* AddedTokenFinder::LongestAt(std::string_view text, size_t begin,
                                              size_t& end) const {
  const AddedToken* longest = nullptr;
  int64_t node = 0;
  for (size_t at = begin; at < text.size(); ++at) {
    const auto edge = edges_.find(node * 256 + static_cast<unsigned char>(text[at]));
    if (edge == edges_.end()) break;
    node = edge->second;
    if (const auto token = tokens_by_node_.find(node); token != tokens_by_node_.end()) {
      longest = &token->second;
      end = at + 1;
    }
  }
  return longest;
}

}  // namespace peertrain::trainer
