// Parameters and matrices for tests of layers and models.
#pragma once

#include <cmath>
#include <functional>
#include <span>
#include <vector>

#include "nn/matrix.h"
#include "nn/params.h"
#include "support/test.h"

namespace peertrain::trainer {

template <typename T>
struct HostMatrix {
  HostMatrix(int64_t rows, int64_t cols) : values(rows * cols), rows(rows), cols(cols) {}

  MatrixView<T> view() { return {values.data(), rows, cols}; }

  std::vector<T> values;
  int64_t rows;
  int64_t cols;
};

// In [−1, 1).
inline HostMatrix<float> RandomMatrix(int64_t rows, int64_t cols, uint64_t seed) {
  HostMatrix<float> matrix(rows, cols);
  Uniform(-1, 1)({}, Random(seed), 0, matrix.values);
  return matrix;
}

// Random values in place of the initial ones, many of which are 0 and would hide mistakes.
class TestParams : public ParamGradients {
 public:
  explicit TestParams(const Model& model) {
    for (const ParamSpec& param : model.params()) {
      values.push_back(RandomMatrix(1, param.size(), 100 + values.size()).values);
    }
    Reset();
  }

  void Reset() {
    gradients.clear();
    for (const std::vector<float>& tensor : values) gradients.emplace_back(tensor.size());
    pushed.assign(values.size(), {});
  }

  const float* Values(Param param) override { return values[param.index].data(); }
  float* Gradient(Param param) override { return gradients[param.index].data(); }
  void Push(Param param) override { pushed[param.index].push_back(gradients[param.index]); }

  void CheckEachPushedOnceAndComplete() const {
    for (size_t i = 0; i < values.size(); ++i) {
      INFO("parameter " << i);
      REQUIRE(pushed[i].size() == 1);
      CHECK((pushed[i][0] == gradients[i]));
    }
  }

  std::vector<std::vector<float>> values;
  std::vector<std::vector<float>> gradients;
  // Each gradient as it was at each Push.
  std::vector<std::vector<std::vector<float>>> pushed;
};

inline double Dot(ConstMatrix a, ConstMatrix b) {
  double sum = 0;
  for (int64_t i = 0; i < a.rows; ++i) {
    for (int64_t j = 0; j < a.cols; ++j) sum += double{a.row(i)[j]} * b.row(i)[j];
  }
  return sum;
}

// Compares `gradient` with central differences of `objective`, which reads `values`. A step that
// crosses one of maxout's kinks shows as two different slopes; a few such values are passed over.
inline void CheckGradient(std::span<float> values, std::span<const float> gradient,
                          const std::function<double()>& objective, float step, double tolerance) {
  const double here = objective();
  size_t kinks = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    const float value = values[i];
    const auto slope = [&](float to) {
      values[i] = to;
      const double there = objective();
      values[i] = value;
      return (there - here) / (double{to} - value);
    };
    const double up = slope(value + step);
    const double down = slope(value - step);
    const double allowed = tolerance * (1 + std::abs(up));
    if (std::abs((up + down) / 2 - gradient[i]) <= allowed) continue;
    INFO("value " << i << " has slopes " << down << " and " << up << ", not " << gradient[i]);
    REQUIRE(std::abs(up - down) > allowed);
    ++kinks;
  }
  CHECK(kinks <= (values.size() + 9) / 10);
}

}  // namespace peertrain::trainer
