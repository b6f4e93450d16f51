#pragma once

#include <vector>

#include "nn/transitions.h"
#include "peertrain/random.h"

namespace peertrain::trainer {

// Docs end to end, with all that makes the entity recognizer's kernels awkward: missing tags, white
// space, rows that no walk visits, and walks that begin inside an entity from another walk.
struct RandomWalks {
  // Equal `rows` give as many walks, whatever `random` is.
  RandomWalks(int rows, int labels, Random random);

  std::vector<Tag> classes;
  std::vector<Token> tokens;
  std::vector<Walk> walks;
  // From valid moves at random.
  std::vector<Step> steps;
};

}  // namespace peertrain::trainer
