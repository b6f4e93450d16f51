// minimal.cc with a loop of its own, uneven data, and an optimizer of its own for one parameter.
//
//   peertrain-launch --workers 3 -- own_loop

#include <peertrain/peertrain.h>

#include <array>
#include <iostream>
#include <memory>
#include <vector>

#include "errors.h"

namespace {

// Steps by a fixed size against the sign of a running mean of the gradient.
class Signum : public peertrain::CustomOptimizer {
 public:
  std::string Describe() const override { return "signum(step 0.01, momentum 0.5)"; }
  int state_width() const override { return 1; }
  void Step(const peertrain::OptimizerSlice& slice) const override {
    const std::span<float> mean = slice.state[0];
    for (size_t i = 0; i < slice.values.size(); ++i) {
      mean[i] = 0.5f * mean[i] + 0.5f * slice.gradient[i];
      slice.values[i] -= 0.01f * static_cast<float>((mean[i] > 0) - (mean[i] < 0));
    }
  }
};

// Stands for a reader of this worker's own files. Rank 0 has 600 batches, rank 1 has 300, and the
// others have none. Each has 1 to 8 values of x.
std::vector<std::vector<float>> ReadBatches(int rank) {
  const peertrain::Random random = peertrain::Random(0).Fork(rank);
  std::vector<std::vector<float>> batches(rank < 2 ? 600 / (rank + 1) : 0);
  for (size_t i = 0; i < batches.size(); ++i) {
    batches[i].resize(1 + random.Below(i, 8));
    for (size_t j = 0; j < batches[i].size(); ++j) batches[i][j] = random.Fork(i).Normal(j);
  }
  return batches;
}

absl::Status Train() {
  peertrain::Model model;
  const auto slope = model.Add({"line", "weight"}, {1}, peertrain::Constant(0));
  const auto bias = model.Add({"line", "bias"}, {1}, peertrain::Constant(0));

  const peertrain::Optimizer optimizer =
      peertrain::Sgd({.learn_rate = 0.02, .momentum = 0.9})
          .WithGroup({bias}, peertrain::Custom(std::make_shared<Signum>()))
          .WithMeanClip(5)
          .WithAverages(0.9);

  // Without JobOptions::batches, each worker brings as much data as it has.
  auto worker = peertrain::Worker::Join(model, optimizer);
  if (!worker.ok()) return worker.status();

  std::array<double, 1> points = {0};
  for (const std::vector<float>& xs : ReadBatches(worker->rank())) {
    auto batch = worker->BeginBatch();
    if (!batch.ok()) return batch.status();
    const auto size = static_cast<float>(xs.size());
    float loss = 0;
    for (const float x : xs) {
      const float error = batch->Pull(slope)[0] * x + batch->Pull(bias)[0] - (3 * x + 2);
      batch->Gradient(slope)[0] += error * x / size;
      batch->Gradient(bias)[0] += error / size;
      loss += error * error / 2 / size;
    }
    RETURN_IF_ERROR(batch->End({.loss = loss, .weight = size}));
    points[0] += size;
  }

  auto pause = worker->BeginPause();  // Waits for the workers that have more data.
  if (!pause.ok()) return pause.status();
  RETURN_IF_ERROR(worker->Sum(points));
  if (worker->rank() == 0) {
    float a = 0;
    float b = 0;
    RETURN_IF_ERROR(pause->Read(slope, 0, {&a, 1}, peertrain::Weights::kAveraged));
    RETURN_IF_ERROR(pause->Read(bias, 0, {&b, 1}, peertrain::Weights::kAveraged));
    std::cout << points[0] << " points in " << pause->stats().batches << " batches\n";
    std::cout << "y = " << a << "x + " << b << "\n";
  }
  return worker->Finish();
}

}  // namespace

int main(int argc, char**) {
  return Report(argc > 1 ? absl::InvalidArgumentError("own_loop takes no arguments") : Train());
}
