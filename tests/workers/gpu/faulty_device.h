#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "nn/cpu/cpu_device.h"

namespace peertrain::trainer {

enum class Fault {
  kWritesPastRow,
  kIgnoresStride,
  kStopsAfterOneTile,
  kRoundsToTf32,
  kReadsWhatItOverwrites,
  kVariesInLastBit,
  kKeepsFirstDropoutKey,
  kOverwritesGradient,
  kLastTieWins,
  kChangesInput,
  kForgetsClosedRow,
  kStartsWalksClosed,
  kHidesNan,
  kReadsWrongWeights,
  kForgetsSmoothing,
  kSumsForMean,
  kAddsToStaleRows,
  kSwapsDropouts,
  kForgetsEpsilon,
  kKeepsGeluInput,
  kAttendsAcrossSequences,
  kForgetsDropoutBackward,
};

// The reference, with one mistake of a kind that GPU code has.
class FaultyDevice final : public Device {
 public:
  explicit FaultyDevice(Fault fault) : fault_(fault) {}

  bool is_gpu() const override { return false; }
  void Submit() override {}
  void* Allocate(size_t bytes) override { return cpu_.Allocate(bytes); }
  void Free(void* memory) override {
    first_key_.reset();
    cpu_.Free(memory);
  }
  void Upload(const void* host, size_t bytes, void* to) override { cpu_.Upload(host, bytes, to); }
  void Download(const void* from, size_t bytes, void* host) override {
    cpu_.Download(from, bytes, host);
  }

  void Zero(Matrix y) override {
    if (Has(Fault::kWritesPastRow)) y.cols += y.cols % 2;
    cpu_.Zero(y);
  }
  void FillRows(const float* row, Matrix y) override {
    if (Has(Fault::kIgnoresStride)) y.stride = y.cols;
    cpu_.FillRows(row, y);
  }
  void AddColumnSums(ConstMatrix x, float* sums) override {
    if (Has(Fault::kStopsAfterOneTile)) x.rows = std::min<int64_t>(x.rows, 1024);
    cpu_.AddColumnSums(x, sums);
    if (Has(Fault::kVariesInLastBit) && ++calls_ % 3 == 0) *sums = std::nextafter(*sums, 0.0f);
  }

  void Multiply(Product product, ConstMatrix a, ConstMatrix b, Write write, Matrix c) override {
    if (Has(Fault::kReadsWhatItOverwrites) && write == Write::kOverwrite) {
      Change(c, [](float value) { return 0 * value; });
      write = Write::kAdd;
    }
    std::vector<float> rounded;
    if (Has(Fault::kRoundsToTf32)) {
      rounded.assign(a.data, a.row(a.rows));
      for (float& value : rounded) value = std::round(value * 2048) / 2048;
      a.data = rounded.data();
    }
    cpu_.Multiply(product, a, b, write, c);
  }

  void Gather(ConstMatrix table, ConstIndices indices, Dropout dropout, Matrix y) override {
    if (!first_key_) first_key_ = dropout.key;
    if (Has(Fault::kKeepsFirstDropoutKey)) dropout.key = *first_key_;
    cpu_.Gather(table, indices, dropout, y);
  }
  void GatherBackward(ConstMatrix dy, Lookups lookups, Dropout dropout, Matrix d_table) override {
    if (Has(Fault::kOverwritesGradient)) cpu_.Zero(d_table);
    cpu_.GatherBackward(dy, lookups, dropout, d_table);
  }

  void MaxoutBlock(BlockTensors<const float> block, ConstMatrix x, ConstMatrix residual,
                   Dropout dropout, const BlockTrace& trace, Matrix y) override {
    if (Has(Fault::kLastTieWins)) {
      // A first pass finds the winners with each unit's last piece a little ahead.
      std::vector<float> bias(block.maxout.bias, block.maxout.bias + block.maxout.weights.rows);
      for (size_t i = block.maxout.pieces - 1; i < bias.size(); i += block.maxout.pieces) {
        bias[i] += 0.001f;
      }
      std::vector<int32_t> winners(y.rows * y.cols);
      ReferenceKernels().maxout({block.maxout.weights, bias.data(), block.maxout.pieces}, x,
                                trace.normalized, trace.winners);
      return cpu_.MaxoutBlock(block, x, residual, dropout,
                              {{winners.data(), y.rows, y.cols}, trace.normalized, trace.scales},
                              y);
    }
    cpu_.MaxoutBlock(block, x, residual, dropout, trace, y);
  }
  void MaxoutBlockBackward(BlockTensors<const float> block, ConstMatrix x, Dropout dropout,
                           const BlockTrace& trace, ConstMatrix dy, BlockTensors<float> d_block,
                           Matrix dx) override {
    cpu_.MaxoutBlockBackward(block, x, dropout, trace, dy, d_block, dx);
    if (Has(Fault::kChangesInput)) cpu_.Zero(trace.normalized);
  }

  void CloseStates(const StateLayer& layer) override {
    StateLayer seen = layer;
    if (Has(Fault::kForgetsClosedRow)) seen.closed.stride = 0;
    cpu_.CloseStates(seen);
  }
  void RunWalks(std::span<const Walk> walks, const StateLayer& layer, ConstMatrix upper,
                const float* upper_bias, const Transitions& transitions) override {
    std::vector<Walk> seen(walks.begin(), walks.end());
    for (Walk& walk : seen) {
      if (Has(Fault::kStartsWalksClosed)) walk.state = {};
    }
    cpu_.RunWalks(seen, layer, upper, upper_bias, transitions);
  }
  void TransitionLoss(const Transitions& transitions, Objective objective, Write write,
                      double* loss) override {
    cpu_.TransitionLoss(transitions, objective, write, loss);
    if (Has(Fault::kHidesNan)) *loss = std::fmax(*loss, 0);
  }
  void StatesBackward(const StateLayer& layer, const Step* steps, ConstMatrix d_hidden,
                      const StateGradients& gradients) override {
    StateLayer seen = layer;
    if (Has(Fault::kReadsWrongWeights)) seen.open_weights = gradients.open_weights;
    cpu_.StatesBackward(seen, steps, d_hidden, gradients);
  }

  void Activate(Activation activation, Matrix x) override { cpu_.Activate(activation, x); }
  void ActivateBackward(Activation activation, ConstMatrix y, Matrix gradient) override {
    cpu_.ActivateBackward(activation, y, gradient);
  }
  void BestClasses(ConstMatrix scores, int32_t* best) override { cpu_.BestClasses(scores, best); }
  void ClassLoss(const int32_t* classes, float smoothing, Matrix scores, Write write,
                 double* loss) override {
    cpu_.ClassLoss(classes, Has(Fault::kForgetsSmoothing) ? 0 : smoothing, scores, write, loss);
  }
  void TargetLoss(Distance distance, ConstMatrix targets, Matrix y, Write write,
                  double* loss) override {
    cpu_.TargetLoss(distance, targets, y, write, loss);
  }
  void Pool(const Pooling& pooling, ConstMatrix x, Write write, Matrix y) override {
    cpu_.Pool(pooling, x, write, y);
  }
  void PoolBackward(const Pooling& pooling, ConstMatrix x, ConstMatrix y, ConstMatrix dy, Matrix dx,
                    float* d_logits) override {
    Pooling seen = pooling;
    if (Has(Fault::kSumsForMean)) seen.totals = nullptr;
    cpu_.PoolBackward(seen, x, y, dy, dx, d_logits);
  }

  void MultiplyRounded(Product product, ConstMatrix a, ConstMatrix b, Write write,
                       Matrix c) override {
    cpu_.MultiplyRounded(product, a, b, write, c);
  }
  void MultiplySparse(SparseRows a, ConstMatrix x, Write write, Matrix y) override {
    cpu_.MultiplySparse(a, x, Has(Fault::kAddsToStaleRows) ? Write::kAdd : write, y);
  }
  void Scale(float factor, ConstMatrix x, Write write, Matrix y) override {
    cpu_.Scale(factor, x, write, y);
  }
  void NormalizeSum(const SumNorm& norm, ConstMatrix residual, Matrix y) override {
    SumNorm seen = norm;
    if (Has(Fault::kForgetsEpsilon)) seen.epsilon = kNormEpsilon;
    cpu_.NormalizeSum(seen, residual, y);
  }
  void NormalizeSumBackward(const SumNorm& norm, Matrix gradient, SumNormTensors<float> d_tensors,
                            Matrix dx) override {
    SumNorm seen = norm;
    if (Has(Fault::kSwapsDropouts)) std::swap(seen.before, seen.after);
    cpu_.NormalizeSumBackward(seen, gradient, d_tensors, dx);
  }
  void Gelu(const float* bias, ConstMatrix x, Matrix y) override { cpu_.Gelu(bias, x, y); }
  void GeluBackward(const float* bias, Matrix x, Matrix gradient, float* d_bias) override {
    std::vector<float> copy(x.data, x.row(x.rows));
    if (Has(Fault::kKeepsGeluInput)) x.data = copy.data();
    cpu_.GeluBackward(bias, x, gradient, d_bias);
  }
  void Attend(const Attention& attention, Matrix y) override {
    Attention seen = attention;
    const int32_t as_one[] = {0, static_cast<int32_t>(y.rows)};
    if (Has(Fault::kAttendsAcrossSequences) && seen.sequences > 1) {
      seen.starts = as_one;
      seen.sequences = 1;
      seen.longest = y.rows;
    }
    cpu_.Attend(seen, y);
  }
  void AttendBackward(const Attention& attention, ConstMatrix y, ConstMatrix dy,
                      Matrix d_qkv) override {
    Attention seen = attention;
    if (Has(Fault::kForgetsDropoutBackward)) seen.dropout = {};
    cpu_.AttendBackward(seen, y, dy, d_qkv);
  }

 private:
  bool Has(Fault fault) const { return fault == fault_; }
  static void Change(Matrix m, float (*change)(float)) {
    for (int64_t i = 0; i < m.rows; ++i)
      std::transform(m.row(i), m.row(i) + m.cols, m.row(i), change);
  }

  Fault fault_;
  CpuDevice cpu_{ReferenceKernels(), 1};
  std::optional<uint32_t> first_key_;
  int calls_ = 0;
};

}  // namespace peertrain::trainer
