#include "checks/random_walks.h"

#include <algorithm>
#include <array>

#include "checks/classes.h"

namespace peertrain::trainer {
namespace {

// These repeat, so that small cases have every kind too.
constexpr std::array kDocLengths = {23, 1, 150, 2, 61};
constexpr std::array kWalkLengths = {5, 1, 2, 9, 70, 3, 1, 17};
constexpr int kWalksPerGap = 5;

// Entities go on more often than not, so that some outlast several walks.
Tag DrawValidMove(const std::vector<Tag>& classes, State state, Token token, Random random) {
  const Tag in{Move::kIn, state.label};
  if (IsValid(in, state, token) && random.Uniform(0) < 0.6f) return in;
  if (!state.open() && random.Uniform(0) < 0.4f) return {Move::kOut};
  std::vector<Tag> valid;
  for (const Tag action : classes) {
    if (IsValid(action, state, token)) valid.push_back(action);
  }
  return valid[random.Below(1, valid.size())];
}

}  // namespace

RandomWalks::RandomWalks(int rows, int labels, Random random)
    : classes(ClassesOf(labels)), tokens(rows), steps(rows) {
  // The state that the gold tags give on reaching each row.
  std::vector<State> gold_states(rows);
  for (int begin = 0, doc = 0, cut = 0; begin < rows; ++doc) {
    const int end = std::min(rows, begin + kDocLengths[doc % kDocLengths.size()]);
    State state;
    for (int row = begin; row < end; ++row) {
      const Random draws = random.Fork(row);
      gold_states[row] = state;
      tokens[row] = {.is_space = draws.Below(0, 10) == 0, .continues = row + 1 < end};
      const Tag gold = DrawValidMove(classes, state, tokens[row], draws.Fork("gold"));
      if (draws.Below(1, 8) != 0) tokens[row].gold = gold;
      state = Advance(state, gold, row);
    }
    for (int row = begin; row < end; ++cut) {
      const int stop = std::min(end, row + kWalkLengths[cut % kWalkLengths.size()]);
      if (cut % kWalksPerGap != kWalksPerGap - 1) walks.push_back({row, stop, gold_states[row]});
      row = stop;
    }
    // Every other doc is followed by a row of padding.
    begin = end + doc % 2;
  }

  for (const Walk& walk : walks) {
    State state = walk.state;
    for (int32_t row = walk.begin; row < walk.end; ++row) {
      // Half follow the gold tags, so that open entities are both right and wrong.
      const Random draws = random.Fork(row).Fork("taken");
      const Token token = tokens[row];
      const bool follows = IsValid(token.gold, state, token) && draws.Below(2, 2) == 0;
      steps[row] = {state, follows ? token.gold : DrawValidMove(classes, state, token, draws)};
      state = Advance(state, steps[row].taken, row);
    }
  }
}

}  // namespace peertrain::trainer
