// A small job for testing the library: its gradients depend on the parameters, so one wrong or
// stale value changes everything after it.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>
#include <vector>

#include "peertrain/model.h"

namespace peertrain::test {

class ToyJob {
 public:
  static constexpr int kTable = 0, kMatrix = 1, kBias = 2, kSometimes = 3, kTensors = 4;

  // `scale` multiplies the rows of the table and the matrix.
  explicit ToyJob(int scale = 1, bool row_transport = true)
      : ToyJob(scale, {.row_transport = row_transport}, {}) {}
  ToyJob(int scale, ParamOptions table, ParamOptions sometimes) {
    model.Add({"embed", "E"}, {23 * scale, 7}, Uniform(-1, 1), table);
    model.Add({"dense", "W"}, {19 * scale, 11}, GlorotUniform());
    model.Add({"dense", "b"}, {5}, Constant(0.5f));
    model.Add({"head", "W"}, {3, 9}, Normal(0, 1), sometimes);
  }

  // The table's rows that a batch uses, ascending; sometimes none.
  std::vector<uint32_t> Rows(int64_t batch) const {
    const Random random = Random(1).Fork(batch);
    const int64_t rows = model.params()[kTable].rows();
    std::set<uint32_t> chosen;
    for (uint64_t i = random.Below(0, rows / 2); i > 0; --i) chosen.insert(random.Below(i, rows));
    return {chosen.begin(), chosen.end()};
  }

  bool Uses(int64_t batch, int tensor) const { return tensor != kSometimes || batch % 3 == 0; }
  double Weight(int64_t batch) const { return weightless.count(batch) ? 0 : 1 + batch % 4; }
  double Loss(int64_t batch) const { return 1.0 / static_cast<double>(batch + 3); }

  // Calls visit(i) for each element of `tensor` that the batch reads and has a gradient for.
  template <typename Visit>
  void ForEachUsed(int64_t batch, int tensor, Visit visit) const {
    const ParamSpec& spec = model.params()[tensor];
    if (tensor != kTable) {
      for (int64_t i = 0, size = spec.size(); i < size; ++i) visit(i);
      return;
    }
    const int64_t cols = spec.cols();
    for (const uint32_t row : Rows(batch)) {
      for (int64_t col = 0; col < cols; ++col) visit(row * cols + col);
    }
  }

  // Pulls each value towards a target that changes with the batch. The arrays are laid out as a
  // Batch's views are, unless they are `whole`.
  template <typename Real>
  void AddGradient(int64_t batch, int tensor, const Real* values, Real* gradient,
                   bool whole = false) const {
    const Random targets = Random(2).Fork(batch).Fork(tensor);
    const bool packed = model.params()[tensor].options.sparse && !whole;
    int64_t used = 0;
    ForEachUsed(batch, tensor, [&](int64_t i) {
      const int64_t place = packed ? used++ : i;
      gradient[place] += values[place] - 2 - targets.Uniform(i);
    });
    if (tensor == kMatrix && poisoned.count(batch)) {
      gradient[7] = batch % 2 ? std::numeric_limits<Real>::infinity() : std::nan("");
    }
  }

  Model model;
  // Batches with a non-finite gradient, and those with weight 0.
  std::set<int64_t> poisoned;
  std::set<int64_t> weightless;
};

}  // namespace peertrain::test
