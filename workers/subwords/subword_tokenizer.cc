#include "subwords/subword_tokenizer.h"

#include <algorithm>
#include <utility>

#include "base/check.h"
#include "base/status.h"
#include "subwords/added_token_finder.h"
#include "subwords/byte_pairs.h"
#include "subwords/normalizer.h"
#include "subwords/offset_trimming.h"
#include "subwords/tokenizer_files.h"
#include "subwords/word_piece.h"

namespace peertrain::trainer {
namespace {

// Normalizing makes a text up to three times as long, and its offsets must still fit 32 bits.
constexpr size_t kMaxSplitBytes = 256 << 20;

int32_t CountIds(const TokenizerSpec& spec) {
  int32_t largest = 0;
  for (const auto& [token, id] : spec.vocabulary) largest = std::max(largest, id);
  for (const AddedToken& token : spec.added) largest = std::max(largest, token.id);
  for (const int32_t id : spec.post.ids_before) largest = std::max(largest, id);
  for (const int32_t id : spec.post.ids_after) largest = std::max(largest, id);
  return largest + 1;
}

// Goes through `text` in order: on_token(token) for each that `finder` finds, and
// on_gap(begin, end) for the bytes between them.
template <typename OnToken, typename OnGap>
void CutAtTokens(const AddedTokenFinder& finder, std::string_view text, OnToken on_token,
                 OnGap on_gap) {
  int32_t done = 0;
  for (const Subword& token : finder.FindAll(text)) {
    if (done < token.begin) on_gap(done, token.begin);
    on_token(token);
    done = token.end;
  }
  if (done < std::ssize(text)) on_gap(done, static_cast<int32_t>(text.size()));
}

std::string_view BytesOf(std::string_view text, int32_t begin, int32_t end) {
  return text.substr(begin, end - begin);
}

}  // namespace

class SubwordTokenizer::Pipeline {
 public:
  explicit Pipeline(const TokenizerSpec& spec)
      : normalizer_(spec.normalizer),
        add_prefix_space_(spec.add_prefix_space),
        model_(spec.model == SubwordModel::kWordPiece ? MakeWordPiece(spec) : MakeBytePairs(spec)),
        post_(spec.post),
        size_(CountIds(spec)),
        max_length_(spec.max_length) {
    // Of tokens that are spelled alike once normalized, a special one wins.
    for (const bool special : {true, false}) {
      for (const AddedToken& token : spec.added) {
        if (token.special != special) continue;
        if (token.normalized) {
          normalized_tokens_.Add(Normalize(token.content, normalizer_).text, token);
        } else {
          raw_tokens_.Add(token.content, token);
        }
      }
    }
    if (post_.trim_offsets) {
      margins_.resize(size_);
      for (const auto& [token, id] : spec.vocabulary) margins_[id] = MarginsOf(token);
    }
  }

  void Split(std::string_view text, std::vector<Subword>& pieces) const {
    pieces.clear();
    for (const int32_t id : post_.ids_before) pieces.push_back({.id = id});
    CutAtTokens(
        raw_tokens_, text,
        [&](const Subword& token) {
          Append(text, token, MarginsOf(BytesOf(text, token.begin, token.end)), pieces);
        },
        [&](int32_t begin, int32_t end) { SplitPart(text, begin, end, pieces); });
    for (const int32_t id : post_.ids_after) pieces.push_back({.id = id});
  }

  int32_t size() const { return size_; }
  int64_t max_length() const { return max_length_; }
  int64_t bytes() const {
    return sizeof(*this) + model_->bytes() + raw_tokens_.bytes() + normalized_tokens_.bytes() +
           margins_.size() * sizeof(SpaceMargins);
  }

 private:
  // Splits the bytes [begin, end) of `text`, which hold none of raw_tokens_.
  void SplitPart(std::string_view text, int32_t begin, int32_t end,
                 std::vector<Subword>& pieces) const {
    const NormalizedText normal = Normalize(BytesOf(text, begin, end), normalizer_);
    const auto append = [&](const Subword& piece, SpaceMargins margins) {
      const Subword placed{piece.id, begin + normal.origins[piece.begin].begin,
                           begin + normal.origins[piece.end - 1].end};
      Append(text, placed, margins, pieces);
    };
    CutAtTokens(
        normalized_tokens_, normal.text,
        [&](const Subword& token) {
          append(token, MarginsOf(BytesOf(normal.text, token.begin, token.end)));
        },
        [&](int32_t first, int32_t last) {
          for (const Subword& piece : RunModel(BytesOf(normal.text, first, last))) {
            append({piece.id, first + piece.begin, first + piece.end},
                   post_.trim_offsets ? margins_[piece.id] : SpaceMargins{});
          }
        });
  }

  std::vector<Subword> RunModel(std::string_view text) const {
    std::vector<Subword> pieces;
    pieces.reserve(text.size() / 3);
    if (!add_prefix_space_ || text.starts_with(' ')) {
      model_->Split(text, pieces);
      return pieces;
    }
    model_->Split(std::string(1, ' ').append(text), pieces);
    // The added space counts as a part of the first character.
    for (Subword& piece : pieces) {
      piece.begin = std::max(piece.begin - 1, 0);
      piece.end = std::max(piece.end - 1, 1);
    }
    return pieces;
  }

  void Append(std::string_view text, Subword piece, SpaceMargins margins,
              std::vector<Subword>& pieces) const {
    if (post_.trim_offsets) {
      const bool first = piece.begin == 0 || pieces.size() == post_.ids_before.size();
      if (first && post_.keep_prefix_space && margins.leading == 1) margins.leading = 0;
      TrimOffsets(text, margins, piece);
    }
    pieces.push_back(piece);
  }

  AddedTokenFinder raw_tokens_;
  NormalizerOptions normalizer_;
  AddedTokenFinder normalized_tokens_;
  bool add_prefix_space_;
  std::unique_ptr<PieceModel> model_;
  PostProcessing post_;
  // By id, if offsets are trimmed.
  std::vector<SpaceMargins> margins_;
  int32_t size_;
  int64_t max_length_;
};

absl::StatusOr<std::shared_ptr<const SubwordTokenizer>> SubwordTokenizer::Create(
    const std::map<std::string, std::string>& files, const std::string& model_type,
    const std::string& source) {
  ASSIGN_OR_RETURN(const TokenizerSpec spec, ReadTokenizerFiles(files, model_type, source));
  return std::shared_ptr<const SubwordTokenizer>(
      new SubwordTokenizer(std::make_unique<const Pipeline>(spec)));
}

SubwordTokenizer::SubwordTokenizer(std::unique_ptr<const Pipeline> pipeline)
    : pipeline_(std::move(pipeline)) {}
SubwordTokenizer::~SubwordTokenizer() = default;

void SubwordTokenizer::Split(std::string_view text, std::vector<Subword>& pieces) const {
  PEERTRAIN_CHECK(text.size() < kMaxSplitBytes);
  pipeline_->Split(text, pieces);
}

int32_t SubwordTokenizer::size() const { return pipeline_->size(); }
int64_t SubwordTokenizer::max_length() const { return pipeline_->max_length(); }
int64_t SubwordTokenizer::bytes() const { return pipeline_->bytes(); }

}  // namespace peertrain::trainer
