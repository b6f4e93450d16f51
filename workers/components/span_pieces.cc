#include "components/span_pieces.h"

#include <algorithm>

namespace peertrain::trainer {
namespace {

// A span's pieces run out long before this many words for each, so the rest need not be split.
constexpr int64_t kMostWordsPerPiece = 8;

}  // namespace

std::vector<TokenRange> SpansOver(const TransformerSpec& spec, int32_t length, TokenRange wanted) {
  const int64_t window = spec.window > 0 ? spec.window : length;
  const int64_t stride = spec.window > 0 ? spec.stride : length;
  std::vector<TokenRange> spans;
  if (wanted.start == wanted.end) return spans;
  for (int64_t i = std::max<int64_t>(0, (wanted.start - window) / stride); i * stride < wanted.end;
       ++i) {
    const int64_t start = i * stride;
    // What is left after the last whole stride is a span of its own.
    const int64_t end = i == length / stride ? length : std::min<int64_t>(start + window, length);
    const int64_t kept_end = std::min(end, start + kMostWordsPerPiece * spec.most_pieces);
    if (kept_end > wanted.start) {
      spans.push_back({static_cast<int32_t>(start), static_cast<int32_t>(kept_end)});
    }
    if (end == length) break;
  }
  return spans;
}

std::span<const Subword> SpanSplitter::Split(std::span<const WordId> span) {
  text_.clear();
  begins_.clear();
  ends_.clear();
  for (size_t i = 0; i < span.size(); ++i) {
    if (i > 0 && words_.Feature(span[i - 1], space_column_) != 0) text_ += ' ';
    begins_.push_back(static_cast<int32_t>(text_.size()));
    text_ += words_.spelling(span[i]);
    ends_.push_back(static_cast<int32_t>(text_.size()));
  }
  spec_.split(text_, pieces_);
  return std::span(pieces_).first(std::min<size_t>(pieces_.size(), spec_.most_pieces));
}

TokenRange SpanSplitter::WordsOf(Subword piece) const {
  if (piece.begin >= piece.end) return {};
  const auto first =
      static_cast<int32_t>(std::ranges::upper_bound(ends_, piece.begin) - ends_.begin());
  const auto end =
      static_cast<int32_t>(std::ranges::lower_bound(begins_, piece.end) - begins_.begin());
  // A piece of only the space between two words goes to the first.
  return first < end ? TokenRange{first, end} : TokenRange{std::max(first - 1, 0), first};
}

}  // namespace peertrain::trainer
