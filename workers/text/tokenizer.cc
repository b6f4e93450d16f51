#include "text/tokenizer.h"

#include <algorithm>

#include "base/check.h"
#include "base/status.h"
#include "io/files.h"
#include "text/chunk_splitter.h"
#include "text/rules.h"
#include "text/string_map.h"
#include "text/unicode.h"

namespace peertrain::trainer {
namespace {

constexpr size_t kMaxCachedChunks = 200'000;
constexpr size_t kMaxCachedChunkBytes = 64;

// The runs of whitespace and of other characters, less one space after each of the latter.
std::vector<TextToken> FindChunks(std::string_view text) {
  std::vector<TextToken> chunks;
  uint32_t begin = 0;
  bool in_space = true;
  for (size_t next = 0; next < text.size();) {
    const uint32_t offset = next;
    const char32_t c = NextChar(text, next);
    if (IsSpace(c) == in_space) continue;
    if (begin < offset) chunks.push_back({begin, offset});
    begin = c == ' ' ? offset + 1 : offset;
    in_space = !in_space;
  }
  if (begin < text.size()) chunks.push_back({begin, static_cast<uint32_t>(text.size())});
  return chunks;
}

// Finds given sequences of tokens by their texts.
class PhraseFinder {
 public:
  // Tokens [first, first + size).
  struct Phrase {
    size_t first = 0;
    size_t size = 0;
  };

  void Add(std::string_view text, std::span<const TextToken> tokens) {
    size_t node = 0;
    for (const TextToken& token : tokens) {
      node =
          nodes_[node].next.try_emplace(std::string(token.In(text)), nodes_.size()).first->second;
      if (node == nodes_.size()) nodes_.emplace_back();
    }
    nodes_[node].ends_phrase = true;
  }

  // In order, and without overlaps: longer phrases win, and then earlier ones.
  std::vector<Phrase> FindIn(std::string_view text, std::span<const TextToken> tokens) const {
    std::vector<Phrase> found;
    for (size_t first = 0; first < tokens.size(); ++first) {
      const Node* node = nodes_.data();
      for (size_t last = first; last < tokens.size(); ++last) {
        const size_t* next = Find(node->next, tokens[last].In(text));
        if (next == nullptr) break;
        node = &nodes_[*next];
        if (node->ends_phrase) found.push_back({first, last - first + 1});
      }
    }
    if (found.size() <= 1) return found;

    std::sort(found.begin(), found.end(), [](const Phrase& a, const Phrase& b) {
      return a.size != b.size ? a.size > b.size : a.first < b.first;
    });
    std::vector<Phrase> kept;
    // As in spaCy, a phrase that loses still claims its tokens.
    std::vector<bool> claimed(tokens.size());
    for (const Phrase& phrase : found) {
      if (!claimed[phrase.first] && !claimed[phrase.first + phrase.size - 1]) {
        kept.push_back(phrase);
      }
      std::fill_n(claimed.begin() + phrase.first, phrase.size, true);
    }
    std::sort(kept.begin(), kept.end(),
              [](const Phrase& a, const Phrase& b) { return a.first < b.first; });
    return kept;
  }

 private:
  struct Node {
    StringMap<size_t> next;
    bool ends_phrase = false;
  };

  // A trie, whose root comes first.
  std::vector<Node> nodes_{1};
};

}  // namespace

class Tokenizer::Impl {
 public:
  absl::Status Load(std::string_view bytes) {
    ASSIGN_OR_RETURN(rules_, ParseRules(bytes));
    ASSIGN_OR_RETURN(splitter_, ChunkSplitter::Create(rules_));
    for (const auto& [text, unused] : rules_.exceptions) {
      if (rules_.faster_heuristics && text.find(' ') == std::string::npos &&
          !splitter_.HasAffixOrInfix(text)) {
        continue;
      }
      std::vector<TextToken> tokens;
      for (const TextToken& chunk : FindChunks(text)) {
        AppendShifted(splitter_.Split(chunk.In(text), /*use_exceptions=*/false), chunk.begin,
                      tokens);
      }
      cut_exceptions_.Add(text, tokens);
    }
    if (splitter_.TakeGaveUp()) return BadInput("its patterns take too long on its exceptions");
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<TextToken>> Tokenize(std::string_view text) {
    PEERTRAIN_CHECK(text.size() <= INT32_MAX);
    std::vector<TextToken> tokens;
    for (const TextToken& chunk : FindChunks(text)) {
      const std::string_view chunk_text = chunk.In(text);
      if (const std::vector<TextToken>* known = Find(cache_, chunk_text)) {
        AppendShifted(*known, chunk.begin, tokens);
        continue;
      }
      std::vector<TextToken> parts = splitter_.Split(chunk_text, /*use_exceptions=*/true);
      if (splitter_.TakeGaveUp()) {
        return BadInput("the tokenizer's patterns take too long on the ", chunk_text.size(),
                        " bytes ", Quoted(chunk_text), ". Remove them or break them with spaces.");
      }
      AppendShifted(parts, chunk.begin, tokens);
      if (chunk_text.size() > kMaxCachedChunkBytes) continue;
      if (cache_.size() == kMaxCachedChunks) cache_.clear();
      cache_.emplace(std::string(chunk_text), std::move(parts));
    }
    return RestoreExceptions(text, tokens);
  }

 private:
  // The second pass: exceptions that the first one cut up, as ":)" in "fine:)ok".
  std::vector<TextToken> RestoreExceptions(std::string_view text,
                                           std::span<const TextToken> tokens) const {
    std::vector<TextToken> out;
    out.reserve(tokens.size());
    size_t done = 0;
    for (const PhraseFinder::Phrase& phrase : cut_exceptions_.FindIn(text, tokens)) {
      const TextToken whole = {tokens[phrase.first].begin,
                               tokens[phrase.first + phrase.size - 1].end};
      const std::vector<TextToken>* given = splitter_.FindException(whole.In(text));
      if (given == nullptr) continue;  // The same tokens, but spaced otherwise.
      AppendShifted(tokens.subspan(done, phrase.first - done), 0, out);
      AppendShifted(*given, whole.begin, out);
      done = phrase.first + phrase.size;
    }
    AppendShifted(tokens.subspan(done), 0, out);
    return out;
  }

  TokenizerRules rules_;
  ChunkSplitter splitter_;
  PhraseFinder cut_exceptions_;
  StringMap<std::vector<TextToken>> cache_;
};

absl::StatusOr<Tokenizer> Tokenizer::Create(std::string_view rules, const std::string& origin) {
  auto impl = std::make_unique<Impl>();
  if (const absl::Status status = impl->Load(rules); !status.ok()) {
    return BadInput("cannot use the tokenizer (", origin, "): ", status.message(),
                    ". Use another pipeline's rules.");
  }
  return Tokenizer(std::move(impl));
}

Tokenizer::Tokenizer(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Tokenizer::Tokenizer(Tokenizer&&) noexcept = default;
Tokenizer& Tokenizer::operator=(Tokenizer&&) noexcept = default;
Tokenizer::~Tokenizer() = default;

absl::StatusOr<std::vector<TextToken>> Tokenizer::Tokenize(std::string_view text) {
  return impl_->Tokenize(text);
}

}  // namespace peertrain::trainer
