#include "corpus/seams.h"

#include <cstdlib>
#include <tuple>

namespace peertrain::trainer {
namespace {

bool LooksLikeSentenceEnd(std::string_view word) {
  const char last = word.back();
  if (last == '.' || last == '!' || last == '?') return word.size() == 1;
  return last == '\n' || (last == "。"[2] && word == "。");
}

// The length of the first piece. Requires more than `most` words.
int32_t FirstCut(std::span<const Seam> seams, int32_t most) {
  const auto size = static_cast<int32_t>(seams.size());
  const int32_t pieces = (size - 1) / most + 1;
  const int32_t aim = (size - 1) / pieces + 1;
  // A sentence's start is worth a piece of half the length, but no less.
  const auto merit = [&](int32_t cut) {
    return std::tuple(seams[cut] != Seam::kInEntity,
                      seams[cut] == Seam::kBetweenSentences && 2 * cut >= aim,
                      -std::abs(cut - aim));
  };
  int32_t best = most;
  for (int32_t cut = 1; cut < most; ++cut) {
    if (merit(cut) > merit(best)) best = cut;
  }
  while (best < size && seams[best] == Seam::kInEntity) ++best;
  return best;
}

}  // namespace

std::vector<Seam> FindSeams(std::string_view text, std::span<const TextToken> words,
                            std::span<const Tag> gold, std::span<const int32_t> sentence_starts) {
  std::vector<Seam> seams(words.size(), Seam::kInSentence);
  for (const int32_t start : sentence_starts) seams[start] = Seam::kBetweenSentences;
  for (size_t i = 1; i < words.size() && sentence_starts.empty(); ++i) {
    if (LooksLikeSentenceEnd(words[i - 1].In(text))) seams[i] = Seam::kBetweenSentences;
  }
  for (size_t i = 0; i < gold.size(); ++i) {
    if (gold[i].move == Move::kIn || gold[i].move == Move::kLast) seams[i] = Seam::kInEntity;
  }
  return seams;
}

std::vector<TokenRange> CutAtSeams(std::span<const Seam> seams, int32_t most) {
  const auto size = static_cast<int32_t>(seams.size());
  std::vector<TokenRange> pieces;
  for (int32_t start = 0; start < size; start = pieces.back().end) {
    pieces.push_back(
        {start, size - start <= most ? size : start + FirstCut(seams.subspan(start), most)});
  }
  return pieces;
}

}  // namespace peertrain::trainer
