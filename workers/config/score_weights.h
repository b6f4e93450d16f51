#pragma once

#include "config/config.h"
#include "config/section.h"

namespace peertrain::trainer {

// training.score_weights, over the defaults of the components that are trained.
ScoreWeights ReadScoreWeights(Section& training, const ModelSpec& spec);

}  // namespace peertrain::trainer
