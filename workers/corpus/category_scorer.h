#pragma once

#include <memory>
#include <string>
#include <vector>

#include "corpus/scorer.h"

namespace peertrain::trainer {

// The arguments must outlive it. Documents without any category are not scored.
std::unique_ptr<HeadScorer> MakeCategoryScorer(const HeadSpec& head,
                                               const std::vector<std::string>& labels);

}  // namespace peertrain::trainer
