#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "peertrain/export.h"
#include "peertrain/model.h"

// What cudaStream_t points to.
struct CUstream_st;

namespace peertrain {

// A learning rate as a function of the batch number. An update uses the rate of its first batch,
// whose number is the count of all workers' batches before it, however uneven their data. In
// kLocal that holds at the start of each round; within it, all workers are taken to keep pace.
class PEERTRAIN_EXPORT Schedule {
 public:
  Schedule(double constant);  // NOLINT(google-explicit-constructor): `.learn_rate = 1e-3`

  // Any pure function; it is called from the library's own thread too. Workers compare
  // `description` when they join, so it should hold the function's settings.
  Schedule(std::string description, std::function<double(int64_t batch)> rate);

  // Rises from 0 to `peak` over `warmup` batches, then falls to 0 at batch `total`. Join refuses
  // it unless 0 ≤ warmup ≤ total and total > 0.
  static Schedule WarmupLinear(double peak, int64_t warmup, int64_t total);
  static Schedule WarmupCosine(double peak, int64_t warmup, int64_t total);

  double operator()(int64_t batch) const { return rate_(batch); }
  const std::string& description() const { return description_; }

 private:
  std::string description_;
  std::function<double(int64_t)> rate_;
};

// In the built-in optimizers, g is the weighted mean of an update's gradients, and:
//   clip_norm     scales each tensor of each batch down to this L2 norm, before the mean; 0 is off
//   l2            adds l2·w to g, after clipping
//   weight_decay  multiplies w by 1 − rate·weight_decay after the step, as AdamW does

// w ← w − rate·g. With momentum, m ← momentum·m + g takes the place of g, or g + momentum·m does
// with `nesterov`.
struct SgdOptions {
  Schedule learn_rate = 0.01;
  double momentum = 0;
  bool nesterov = false;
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
  // RAdam: the first steps follow m alone, and later ones are shortened while v is uncertain.
  bool rectified = false;
  // PyTorch's AdamW has both: w decays before the step, and ε is multiplied by √(1 − β₂ᵗ).
  bool decay_first = false;
  bool correct_epsilon = false;
};

// v ← v + g²,  w ← w − rate · g / (√v + ε)
struct AdagradOptions {
  Schedule learn_rate = 0.01;
  double epsilon = 1e-10;
  double clip_norm = 0;
  double l2 = 0;
  double weight_decay = 0;
};

// Settings that a batch brings along, for a scheduler that is no pure function of the batch number.
// Those that are set take the place of one group's own.
struct Tuning {
  std::optional<double> learn_rate;
  // SGD's, which must have begun above 0, or Adam's β₁.
  std::optional<double> momentum;
  // Adam's.
  std::optional<double> beta2;
  // Adam's or Adagrad's.
  std::optional<double> epsilon;
  std::optional<double> l2;
  std::optional<double> weight_decay;
};

// What a CustomOptimizer is given at a time: some consecutive values of one parameter.
struct OptimizerSlice {
  Param param;
  // Of the slice's first value, within the parameter.
  int64_t offset = 0;
  // Counts from 1 the updates that had any weight, and the first batch of this one.
  int64_t step = 0;
  int64_t batch = 0;
  // The weighted mean, after clipping.
  std::span<const float> gradient;
  std::span<float> values;
  // state_width() arrays of the same size, which are zero at first.
  std::span<const std::span<float>> state;
  // On a GPU the floats are the device's, and the work belongs in this stream.
  CUstream_st* stream = nullptr;
  // The update's, for this group.
  Tuning tuning;
};

// An update rule of your own. The state is the owner's, so the object itself needs none.
class CustomOptimizer {
 public:
  virtual ~CustomOptimizer() = default;

  // Its name and settings, which workers compare when they join.
  virtual std::string Describe() const = 0;
  // Floats of state for each value, from 0 to 16.
  virtual int state_width() const = 0;
  // Whether Step launches kernels when it is given a stream. Otherwise Join refuses a GPU.
  virtual bool runs_on_gpu() const { return false; }
  // Called from the library's own thread too; it must not throw, or call the Worker. Slices depend
  // on the worker count, so treat each value alike wherever its slice begins.
  virtual void Step(const OptimizerSlice& slice) const = 0;
};

// How owners step their shards. Make one with Sgd, Adam, Adagrad or Custom, below. Settings out of
// range are reported by Worker::Join.
class PEERTRAIN_EXPORT Optimizer {
 public:
  // These parameters follow `group` instead, which may be of another kind. A parameter is in at
  // most one group. The settings below are for all groups, and not a group's own.
  [[nodiscard]] Optimizer WithGroup(std::vector<Param> params, const Optimizer& group) const;
  // Scales each batch's whole gradient down to this L2 norm, after any clip_norm.
  [[nodiscard]] Optimizer WithBatchClip(double max_norm) const;
  // Scales each update's whole mean gradient down to this L2 norm, as clip_grad_norm_ does under
  // PyTorch's DDP. It costs one more round of messages, and is not for Mode::kAsync. In kLocal
  // it clips each local step's one batch.
  [[nodiscard]] Optimizer WithMeanClip(double max_norm) const;
  // Keeps a ← d·a + (1 − d)·w after step t, with d = min(decay, (1 + t) / (10 + t)), from the
  // initial values on. Read it with Weights::kAveraged. Not for sparse tables that are trained.
  [[nodiscard]] Optimizer WithAverages(double decay = 0.9999) const;
  // Leaves a parameter, its state and its count of steps as they are when no batch of an update
  // has touched its gradient. Otherwise it is stepped along zero, so it decays and keeps moving.
  [[nodiscard]] Optimizer WithUnusedSkipped() const;
  // Adds a group of values that batches measure, such as a batch norm's running mean. A batch gives
  // its old values less its new ones as the gradient, and an update takes the mean. No clip counts
  // or scales them. In kLocal, give them to the outer optimizer too.
  [[nodiscard]] Optimizer WithStatistics(std::vector<Param> params) const;

 private:
  friend class UpdateRule;
  friend Optimizer Sgd(SgdOptions options);
  friend Optimizer Adam(AdamOptions options);
  friend Optimizer Adagrad(AdagradOptions options);
  friend Optimizer Custom(std::shared_ptr<const CustomOptimizer> rule);

  using Rule =
      std::variant<SgdOptions, AdamOptions, AdagradOptions, std::shared_ptr<const CustomOptimizer>>;
  explicit Optimizer(Rule rule) : rule_(std::move(rule)) {}

  Rule rule_;
  std::vector<std::vector<Param>> group_params_;
  std::vector<Optimizer> groups_;
  std::optional<double> batch_clip_;
  std::optional<double> mean_clip_;
  std::optional<double> average_decay_;
  bool skips_unused_ = false;
  bool is_statistics_ = false;
};

inline Optimizer Sgd(SgdOptions options) { return Optimizer(std::move(options)); }
// With a weight_decay, this is AdamW.
inline Optimizer Adam(AdamOptions options) { return Optimizer(std::move(options)); }
inline Optimizer Adagrad(AdagradOptions options) { return Optimizer(std::move(options)); }
inline Optimizer Custom(std::shared_ptr<const CustomOptimizer> rule) {
  return Optimizer(std::move(rule));
}

}  // namespace peertrain
