#pragma once

#include "sim/scenario.h"
#include "sim/workload.h"
#include "support/toy_job.h"

namespace peertrain::test {

// The toy job, for comparing the bits of two runs. `variant` picks the kind of table, what is
// frozen, the groups, the clipping and the averages.
class ToyWorkload final : public Workload {
 public:
  ToyWorkload(const Scenario& scenario, uint64_t variant) {
    Dice dice(Random(variant).Fork("toy"));
    const Mode mode = scenario.layout.mode;
    const bool sparse = dice.Chance(0.5) && mode != Mode::kLocal;
    const ParamOptions table{
        .row_transport = dice.Chance(0.7) && !sparse, .sparse = sparse, .frozen = dice.Chance(0.2)};
    job_ = ToyJob(1, table, {.frozen = dice.Chance(0.3)});
    job_.poisoned = scenario.poisoned;
    job_.weightless = scenario.weightless;

    if (dice.Chance(0.5)) {
      optimizer_ = optimizer_.WithGroup({{ToyJob::kBias}}, Adagrad({.learn_rate = 0.1}))
                       .WithGroup({{ToyJob::kMatrix}}, Sgd({.learn_rate = 0.1, .momentum = 0.9}));
    }
    if (dice.Chance(0.3)) optimizer_ = optimizer_.WithBatchClip(12);
    if (dice.Chance(0.5) && mode != Mode::kAsync) optimizer_ = optimizer_.WithMeanClip(5);
    if (dice.Chance(0.5) && (!sparse || table.frozen)) optimizer_ = optimizer_.WithAverages(0.9);
    if (dice.Chance(0.5)) outer_ = Sgd({.learn_rate = 0.7, .momentum = 0.9}).WithMeanClip(1);
  }

  const Model& model() const override { return job_.model; }
  Optimizer optimizer() override { return optimizer_; }
  Optimizer outer_optimizer() override { return outer_; }
  ChunkLimits limits() const override {
    return {.smallest = 8, .largest = 48, .sparse_per_owner = 2};
  }

  RowSets Rows(int64_t batch) const override {
    RowSets rows(ToyJob::kTensors);
    const ParamOptions& table = model().params()[ToyJob::kTable].options;
    if (table.row_transport || table.sparse) rows[ToyJob::kTable] = job_.Rows(batch);
    return rows;
  }
  bool Uses(int64_t batch, int tensor) const override { return job_.Uses(batch, tensor); }
  void AddGradient(int64_t batch, int tensor, const float* values, float* gradient) const override {
    job_.AddGradient(batch, tensor, values, gradient);
  }
  BatchResult Result(int64_t batch) const override {
    return {job_.Loss(batch), job_.Weight(batch)};
  }

  // Most of one tensor, in values that bfloat16 cannot hold.
  std::vector<Assignment> Assign(int stop) override {
    if (stop % 3 == 0) return {};
    const int tensor = stop % ToyJob::kTensors;
    return {{tensor, 2, std::vector<float>(model().params()[tensor].size() - 3, 0.1234567f)}};
  }

 private:
  ToyJob job_;
  Optimizer optimizer_ = Adam(
      {.learn_rate = Schedule::WarmupLinear(0.05, 3, 4000), .clip_norm = 9, .weight_decay = 0.1});
  Optimizer outer_ = Sgd({.learn_rate = 1});
};

}  // namespace peertrain::test
