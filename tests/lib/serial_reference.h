// The toy job in double precision on one thread. It shares no arithmetic with the library.
#pragma once

#include <algorithm>
#include <cmath>
#include <set>
#include <vector>

#include "lib/toy_training.h"

namespace peertrain::test {

// Rises for 8 batches, then falls to 0 at batch 30.
inline double ToyRate(int64_t batch) {
  return batch < 8 ? 0.1 * batch / 8 : 0.1 * (30 - batch) / 22;
}

class SerialReference {
 public:
  // By tensor.
  using Tensors = std::vector<std::vector<double>>;

  SerialReference(const ToyJob& job, const Settings& settings, int workers)
      : job_(job), settings_(settings), workers_(workers) {
    for (const ParamSpec& spec : job.model.params()) {
      std::vector<float> initial(spec.size());
      spec.Initialize(kToySeed, 0, initial);
      values.emplace_back(initial.begin(), initial.end());
      zeros_.emplace_back(initial.size());
    }
    averages = values;
    outer_ = {zeros_, zeros_};
    inner_.assign(workers, outer_);

    const bool local = settings.mode == Mode::kLocal;
    const int size = local                     ? workers * settings.local_steps
                     : settings.shares.empty() ? settings.quorum
                                               : workers;
    for (int first = 0; first < kMostBatches; first += size) {
      const int before = used + nonfinite;
      std::vector<int> batches;
      for (int batch = first; batch < first + size; ++batch) {
        if (!Exists(batch)) continue;
        ++(job.poisoned.contains(batch) ? nonfinite : used);
        if (!job.poisoned.contains(batch) && job.Weight(batch) > 0) batches.push_back(batch);
      }
      if (batches.empty()) continue;
      local ? Round(batches, first, before) : Update(batches, before, values, outer_);
      const double decay = std::min(settings.average_decay, (1.0 + outer_.t) / (10 + outer_.t));
      Blend(decay, averages, 1 - decay, values);
    }
  }

  Tensors values;
  Tensors averages;
  int used = 0;
  int nonfinite = 0;

 private:
  // Where the rate reaches 0.
  static constexpr int kMostBatches = 30;

  struct State {
    Tensors m;
    Tensors v;
    int t = 0;
  };

  // x ← a·x + b·y
  static void Blend(double a, Tensors& x, double b, const Tensors& y) {
    for (size_t tensor = 0; tensor < x.size(); ++tensor) {
      for (size_t i = 0; i < x[tensor].size(); ++i) {
        x[tensor][i] = a * x[tensor][i] + b * y[tensor][i];
      }
    }
  }

  static void Clip(std::span<std::vector<double>> tensors, double limit) {
    double squares = 0;
    for (const auto& tensor : tensors) {
      for (const double x : tensor) squares += x * x;
    }
    if (limit == 0 || squares <= limit * limit) return;
    for (auto& tensor : tensors) {
      for (double& x : tensor) x *= limit / std::sqrt(squares);
    }
  }

  bool Exists(int batch) const {
    if (settings_.shares.empty()) return batch < kToyBatches;
    return batch / workers_ < settings_.shares[batch % workers_];
  }
  const ParamOptions& OptionsOf(int tensor) const { return job_.model.params()[tensor].options; }
  bool InGroup(int tensor) const {
    return settings_.groups && (tensor == ToyJob::kTable || tensor == ToyJob::kBias);
  }

  Tensors ClippedGradient(int batch, const Tensors& w) const {
    Tensors g = zeros_;
    for (int tensor = 0; tensor < ToyJob::kTensors; ++tensor) {
      if (!job_.Uses(batch, tensor) || OptionsOf(tensor).frozen) continue;
      job_.AddGradient(batch, tensor, w[tensor].data(), g[tensor].data(), /*whole=*/true);
      if (!InGroup(tensor)) Clip({&g[tensor], 1}, settings_.clip_norm);
    }
    Clip(g, settings_.batch_clip);
    return g;
  }

  void Update(const std::vector<int>& batches, int first, Tensors& w, State& state) const {
    double weight = 0;
    for (const int batch : batches) weight += job_.Weight(batch);
    Tensors mean = zeros_;
    std::set<int64_t> rows;
    for (const int batch : batches) {
      Blend(1, mean, job_.Weight(batch) / weight, ClippedGradient(batch, w));
      for (const uint32_t row : job_.Rows(batch)) rows.insert(row);
    }
    Clip(mean, settings_.mean_clip);
    ++state.t;
    for (int tensor = 0; tensor < ToyJob::kTensors; ++tensor) {
      if (OptionsOf(tensor).frozen) continue;
      const int64_t cols = job_.model.params()[tensor].cols();
      for (int64_t i = 0; i < std::ssize(w[tensor]); ++i) {
        if (OptionsOf(tensor).sparse && !rows.contains(i / cols)) continue;
        Step(tensor, ToyRate(first), state.t, mean[tensor][i], w[tensor][i], state.m[tensor][i],
             state.v[tensor][i]);
      }
    }
  }

  void Step(int tensor, double rate, int t, double g, double& w, double& m, double& v) const {
    if (InGroup(tensor) && tensor == ToyJob::kTable) {
      m = 0.5 * m + g;
      w -= rate * m;
    } else if (InGroup(tensor)) {
      v += g * g;
      w -= 0.05 * g / (std::sqrt(v) + 1e-3);
    } else {
      g += settings_.l2 * w;
      if (settings_.adam) {
        m = 0.9 * m + 0.1 * g;
        v = 0.999 * v + 0.001 * g * g;
        g = std::sqrt(1 - std::pow(0.999, t)) / (1 - std::pow(0.9, t)) * m / (std::sqrt(v) + 1e-3);
      }
      w = (w - rate * g) * (1 - rate * settings_.weight_decay);
    }
  }

  // The round starts at batch `first`, after `before` batches that exist.
  void Round(const std::vector<int>& batches, int first, int before) {
    double weight = 0;
    for (const int batch : batches) weight += job_.Weight(batch);
    Tensors change = values;
    for (int rank = 0; rank < workers_; ++rank) {
      Tensors copy = values;
      double own_weight = 0;
      for (const int batch : batches) {
        if (batch % workers_ != rank) continue;
        Update({batch}, before + batch - rank - first, copy, inner_[rank]);
        own_weight += job_.Weight(batch);
      }
      Blend(1, change, -own_weight / weight, copy);
    }
    ++outer_.t;
    Blend(settings_.outer_momentum, outer_.m, 1, change);
    Blend(1, values, settings_.outer_momentum > 0 ? -0.7 : -1, outer_.m);
  }

  const ToyJob& job_;
  const Settings& settings_;
  const int workers_;
  Tensors zeros_;
  State outer_;
  // By rank, in kLocal.
  std::vector<State> inner_;
};

}  // namespace peertrain::test
