#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "nn/transitions.h"
#include "peertrain/random.h"

namespace peertrain::trainer {

// The length of one batch's walks: between half and twice `oracle_cut_size`, or unlimited for 0.
int64_t DrawWalkLength(int oracle_cut_size, Random random);

// Cuts the doc at tokens[begin, end) into walks of that length. Each starts in the state that the
// gold tags lead to, so an early mistake does not last. Walks with no gold tag are left out.
void AddTrainingWalks(std::span<const Token> tokens, int32_t begin, int32_t end, int64_t length,
                      std::vector<Walk>& walks);

}  // namespace peertrain::trainer
