#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <variant>

namespace peertrain {

// A learning rate as a function of the batch number. An update uses the rate of its first batch.
class Schedule {
 public:
  Schedule(double constant);  // NOLINT(google-explicit-constructor): `.learn_rate = 1e-3`

  // Any pure function; it is called from the library's own thread too. Workers compare
  // `description` when they join, so it should hold the function's settings.
  Schedule(std::string description, std::function<double(int64_t batch)> rate);

  // Rises from 0 to `peak` over `warmup` batches, then falls to 0 at batch `total`.
  static Schedule WarmupLinear(double peak, int64_t warmup, int64_t total);
  static Schedule WarmupCosine(double peak, int64_t warmup, int64_t total);

  double operator()(int64_t batch) const { return rate_(batch); }
  const std::string& description() const { return description_; }

 private:
  std::string description_;
  std::function<double(int64_t)> rate_;
};

// In both optimizers, g is the weighted mean of an update's gradients, and:
//   clip_norm     scales each tensor of each batch down to this L2 norm, before the mean; 0 is off
//   l2            adds l2·w to g, after clipping
//   weight_decay  multiplies w by 1 − rate·weight_decay after the step, as AdamW does

// w ← w − rate·g
struct SgdOptions {
  Schedule learn_rate = 0.01;
  double clip_norm = 0;
  double l2 = 0;
  double weight_decay = 0;
};

// w ← w − rate · √(1 − β₂ᵗ) / (1 − β₁ᵗ) · m / (√v + ε)
struct AdamOptions {
  Schedule learn_rate = 0.001;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double clip_norm = 0;
  double l2 = 0;
  double weight_decay = 0;
};

// How owners step their shards. Settings out of range are reported by Worker::Join.
class Optimizer {
 private:
  friend Optimizer Sgd(SgdOptions options);
  friend Optimizer Adam(AdamOptions options);
  friend class UpdateRule;

  explicit Optimizer(std::variant<SgdOptions, AdamOptions> options)
      : options_(std::move(options)) {}

  std::variant<SgdOptions, AdamOptions> options_;
};

Optimizer Sgd(SgdOptions options);
// With a weight_decay, this is AdamW.
Optimizer Adam(AdamOptions options);

}  // namespace peertrain
