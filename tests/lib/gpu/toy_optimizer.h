#pragma once

#include <memory>

#include "peertrain/optimizer.h"

namespace peertrain::test {

// An optimizer of a user's, with a kernel of its own. It uses all that a slice tells it, so that a
// wrong offset, step or state changes the result.
std::shared_ptr<const CustomOptimizer> MakeToyOptimizer();

}  // namespace peertrain::test
