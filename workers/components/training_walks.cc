#include "components/training_walks.h"

#include <algorithm>
#include <limits>

namespace peertrain::trainer {

int64_t DrawWalkLength(int oracle_cut_size, Random random) {
  if (oracle_cut_size <= 0) return std::numeric_limits<int32_t>::max();
  const int64_t least = std::max(1, oracle_cut_size / 2);
  return least + static_cast<int64_t>(random.Below(0, int64_t{2} * oracle_cut_size - least));
}

void AddTrainingWalks(std::span<const Token> tokens, int32_t begin, int32_t end, int64_t length,
                      std::vector<Walk>& walks) {
  State state;
  for (int32_t row = begin; row < end;) {
    const Walk walk{row, static_cast<int32_t>(std::min<int64_t>(end, row + length)), state};
    bool annotated = false;
    for (; row < walk.end; ++row) {
      const Tag gold = tokens[row].gold;
      annotated |= gold.move != Move::kMissing;
      state = IsValid(gold, state, tokens[row]) ? Advance(state, gold, row) : State{};
    }
    if (annotated) walks.push_back(walk);
  }
}

}  // namespace peertrain::trainer
