#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "peertrain/model.h"

namespace peertrain {

// The Initializer of a parameter that Model::Add was given values for. Join finds it by its type,
// and refuses a shape of another size.
struct GivenValues {
  // Shared, so that copies of the model are cheap.
  std::shared_ptr<const std::vector<float>> values;

  void operator()(const Shape&, Random, int64_t offset, std::span<float> part) const {
    std::copy_n(values->begin() + offset, part.size(), part.begin());
  }
};

}  // namespace peertrain
