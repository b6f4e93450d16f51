#include "text/tokenizer.h"

#include <algorithm>

#include "base/check.h"
#include "base/status.h"
#include "io/files.h"
#include "text/chunk_splitter.h"
#include "text/rules.h"
#include "text/string_map.h"
#include "text/string_numbers.h"
#include "text/unicode.h"

namespace peertrain::trainer {
namespace {

// The cache is emptied when it has either.
constexpr size_t kMaxCachedTokens = 200'000;
constexpr int64_t kMaxCachedChunkBytes = 12 << 20;
// Chunks are looked up a group at a time, so that the waits for memory overlap.
constexpr size_t kChunksInGroup = 4 * StringNumbers::kLookAhead;
// With its space, and on the low side.
constexpr size_t kUsualTokenBytes = 4;

// The next run of whitespace or of other characters. `offset` moves past it, and past one space
// after the latter kind.
TextToken NextChunk(std::string_view text, size_t& offset) {
  const auto begin = static_cast<uint32_t>(offset);
  const bool in_space = IsSpace(NextChar(text, offset));
  for (size_t next = offset; next < text.size() && IsSpace(NextChar(text, next)) == in_space;) {
    offset = next;
  }
  const TextToken chunk = {begin, static_cast<uint32_t>(offset)};
  if (offset < text.size() && text[offset] == ' ') ++offset;
  return chunk;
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

  bool CanStartWith(std::string_view token) const { return Find(nodes_[0].next, token) != nullptr; }

  // In order, and without overlaps: longer phrases win, and then earlier ones. `starts` lists the
  // tokens that CanStartWith accepts.
  std::vector<Phrase> FindIn(std::string_view text, std::span<const TextToken> tokens,
                             std::span<const uint32_t> starts) const {
    std::vector<Phrase> found;
    for (const size_t first : starts) {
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
      for (size_t offset = 0; offset < text.size();) {
        const TextToken chunk = NextChunk(text, offset);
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
    tokens.reserve(text.size() / kUsualTokenBytes);
    std::vector<uint32_t> phrase_starts;
    for (size_t offset = 0; offset < text.size();) {
      RETURN_IF_ERROR(LookUpGroup(text, offset));
      for (const Chunk& chunk : group_) {
        for (uint32_t i = chunk.first_cut; i < chunk.end_cut; ++i) {
          const auto& [token, can_start_phrase] = cache_.tokens[i];
          if (can_start_phrase) phrase_starts.push_back(tokens.size());
          tokens.push_back(
              {chunk.place.begin + token.begin, chunk.place.begin + token.end, token.norm});
        }
      }
    }
    const std::vector<PhraseFinder::Phrase> phrases =
        cut_exceptions_.FindIn(text, tokens, phrase_starts);
    if (phrases.empty()) return tokens;
    return RestoreExceptions(text, tokens, phrases);
  }

 private:
  struct CutToken {
    TextToken token;
    bool can_start_phrase = false;
  };

  struct Cache {
    StringNumbers chunks;
    // For each chunk its first token, and then the end.
    std::vector<uint32_t> starts = {0};
    std::vector<CutToken> tokens;
  };

  struct Chunk {
    TextToken place;
    // In Cache::tokens.
    uint32_t first_cut = 0;
    uint32_t end_cut = 0;
  };

  // The first pass: fills `group_` with the chunks from `offset` on, and moves past them.
  absl::Status LookUpGroup(std::string_view text, size_t& offset) {
    if (cache_.tokens.size() > kMaxCachedTokens || cache_.chunks.bytes() > kMaxCachedChunkBytes) {
      cache_ = {};
    }
    group_.clear();
    while (offset < text.size() && group_.size() < kChunksInGroup) {
      group_.push_back({NextChunk(text, offset)});
      cache_.chunks.Prefetch(group_.back().place.In(text));
    }
    for (Chunk& chunk : group_) {
      const uint32_t number = cache_.chunks.Intern(chunk.place.In(text));
      if (number + 1 == cache_.starts.size()) RETURN_IF_ERROR(CacheCut(chunk.place.In(text)));
      chunk.first_cut = cache_.starts[number];
      chunk.end_cut = cache_.starts[number + 1];
      __builtin_prefetch(cache_.tokens.data() + chunk.first_cut);
    }
    return absl::OkStatus();
  }

  absl::Status CacheCut(std::string_view chunk) {
    const std::vector<TextToken> tokens = splitter_.Split(chunk, /*use_exceptions=*/true);
    if (splitter_.TakeGaveUp()) {
      cache_ = {};
      return BadInput("the tokenizer's patterns take too long on the ", chunk.size(), " bytes ",
                      Quoted(chunk), ". Remove them or break them with spaces.");
    }
    for (const TextToken& token : tokens) {
      cache_.tokens.push_back({token, cut_exceptions_.CanStartWith(token.In(chunk))});
    }
    cache_.starts.push_back(cache_.tokens.size());
    return absl::OkStatus();
  }

  // The second pass: exceptions that the first one cut up, as ":)" in "fine:)ok".
  std::vector<TextToken> RestoreExceptions(std::string_view text, std::span<const TextToken> tokens,
                                           std::span<const PhraseFinder::Phrase> phrases) const {
    std::vector<TextToken> out;
    out.reserve(tokens.size());
    size_t done = 0;
    for (const PhraseFinder::Phrase& phrase : phrases) {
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
  Cache cache_;
  std::vector<Chunk> group_;
};

absl::StatusOr<Tokenizer> Tokenizer::Create(std::string_view rules, const std::string& origin) {
  auto impl = std::make_unique<Impl>();
  if (const absl::Status status = impl->Load(rules); !status.ok()) {
    return BadInput("cannot use the tokenizer (", origin, "): ", status.message(),
                    ". Use another pipeline's rules.");
  }
  return Tokenizer(std::move(impl), Hash64(rules, 0));
}

Tokenizer::Tokenizer(std::unique_ptr<Impl> impl, uint64_t digest)
    : impl_(std::move(impl)), digest_(digest) {}
Tokenizer::Tokenizer(Tokenizer&&) noexcept = default;
Tokenizer& Tokenizer::operator=(Tokenizer&&) noexcept = default;
Tokenizer::~Tokenizer() = default;

absl::StatusOr<std::vector<TextToken>> Tokenizer::Tokenize(std::string_view text) {
  return impl_->Tokenize(text);
}

}  // namespace peertrain::trainer
