#pragma once

#include <initializer_list>
#include <numeric>

#include "nn/buffer.h"
#include "nn/cpu/kernels.h"
#include "nn/cpu/thread_team.h"
#include "nn/device.h"
#include "nn/precision.h"

namespace peertrain::trainer {

// Host memory, and kernels shared out among threads. Results depend on the number of threads, but
// not on their timing. The entity recognizer's kernels are in cpu_states.cc, those of the
// other components in cpu_outputs.cc, and a transformer's in cpu_transformer.cc.
class CpuDevice final : public Device {
 public:
  // kBf16 requires the tuned kernels and CpuMultipliesBf16, and applies to MultiplyRounded alone.
  CpuDevice(const CpuKernels& kernels, int threads, Precision precision = Precision::kFp32)
      : kernels_(kernels), team_(threads), precision_(precision) {}

  bool is_gpu() const override { return false; }
  void Submit() override {}

  void* Allocate(size_t bytes) override;
  void Free(void* memory) override;
  void Upload(const void* host, size_t bytes, void* to) override;
  void Download(const void* from, size_t bytes, void* host) override;

  void Zero(Matrix y) override;
  void FillRows(const float* row, Matrix y) override;
  void AddColumnSums(ConstMatrix x, float* sums) override;
  void Multiply(Product product, ConstMatrix a, ConstMatrix b, Write write, Matrix c) override;
  void Gather(ConstMatrix table, ConstIndices indices, Dropout dropout, Matrix y) override;
  void GatherBackward(ConstMatrix dy, Lookups lookups, Dropout dropout, Matrix d_table) override;
  void MaxoutBlock(BlockTensors<const float> block, ConstMatrix x, ConstMatrix residual,
                   Dropout dropout, const BlockTrace& trace, Matrix y) override;
  void MaxoutBlockBackward(BlockTensors<const float> block, ConstMatrix x, Dropout dropout,
                           const BlockTrace& trace, ConstMatrix dy, BlockTensors<float> d_block,
                           Matrix dx) override;

  // The two halves of a block. Normalize works on x in place; NormalizeBackward overwrites dx.
  void Maxout(MaxoutTensors<const float> layer, ConstMatrix x, Matrix y, Indices winners);
  void MaxoutBackward(MaxoutTensors<const float> layer, ConstMatrix x, ConstIndices winners,
                      ConstMatrix dy, MaxoutTensors<float> d_layer, Matrix dx);
  void Normalize(NormTensors<const float> norm, Matrix x, float* scales, Dropout dropout,
                 ConstMatrix residual, Matrix y);
  void NormalizeBackward(NormTensors<const float> norm, ConstMatrix x, const float* scales,
                         Dropout dropout, ConstMatrix dy, NormTensors<float> d_norm, Matrix dx);

  void CloseStates(const StateLayer& layer) override;
  void RunWalks(std::span<const Walk> walks, const StateLayer& layer, ConstMatrix upper,
                const float* upper_bias, const Transitions& transitions) override;
  void TransitionLoss(const Transitions& transitions, Objective objective, Write write,
                      double* loss) override;
  void StatesBackward(const StateLayer& layer, const Step* steps, ConstMatrix d_hidden,
                      const StateGradients& gradients) override;

  void Activate(Activation activation, Matrix x) override;
  void ActivateBackward(Activation activation, ConstMatrix y, Matrix gradient) override;
  void BestClasses(ConstMatrix scores, int32_t* best) override;
  void ClassLoss(const int32_t* classes, float smoothing, Matrix scores, Write write,
                 double* loss) override;
  void TargetLoss(Distance distance, ConstMatrix targets, Matrix y, Write write,
                  double* loss) override;
  void Pool(const Pooling& pooling, ConstMatrix x, Write write, Matrix y) override;
  void PoolBackward(const Pooling& pooling, ConstMatrix x, ConstMatrix y, ConstMatrix dy, Matrix dx,
                    float* d_logits) override;

  void MultiplyRounded(Product product, ConstMatrix a, ConstMatrix b, Write write,
                       Matrix c) override;
  void MultiplySparse(SparseRows a, ConstMatrix x, Write write, Matrix y) override;
  void Scale(float factor, ConstMatrix x, Write write, Matrix y) override;
  void NormalizeSum(const SumNorm& norm, ConstMatrix residual, Matrix y) override;
  void NormalizeSumBackward(const SumNorm& norm, Matrix gradient, SumNormTensors<float> d_tensors,
                            Matrix dx) override;
  void Gelu(const float* bias, ConstMatrix x, Matrix y) override;
  void GeluBackward(const float* bias, Matrix x, Matrix gradient, float* d_bias) override;
  void Attend(const Attention& attention, Matrix y) override;
  void AttendBackward(const Attention& attention, ConstMatrix y, ConstMatrix dy,
                      Matrix d_qkv) override;

 private:
  // The least work that is worth a thread. Both are multiples of the tuned kernels' tiles.
  static constexpr int64_t kRowGrain = 24;
  static constexpr int64_t kColumnGrain = 16;

  // Writes the sum of row_loss(part of the split, row).
  template <typename RowLoss>
  void SumLosses(const Split& split, const RowLoss& row_loss, Write write, double* loss) {
    double* losses = losses_.Resize(split.parts).data;
    team_.Run(split.parts, [&](int64_t part) {
      const int64_t end = split.first(part + 1);
      double sum = 0;
      for (int64_t row = split.first(part); row < end; ++row) sum += row_loss(part, row);
      losses[part] = sum;
    });
    const double total = std::accumulate(losses, losses + split.parts, 0.0);
    *loss = write == Write::kAdd ? *loss + total : total;
  }

  // Calls part(first, count, sums) for each thread's rows. It adds to zeros, `cols` for each of
  // `totals`, which are then added to those that are not null.
  template <typename Part>
  void SumOverRows(int64_t rows, int64_t cols, std::initializer_list<float*> totals,
                   const Part& part) {
    const Split split = team_.Share(rows, kRowGrain);
    const Matrix sums = per_thread_.Resize(split.parts, std::ssize(totals) * cols);
    team_.Run(split.parts, [&](int64_t i) {
      std::fill_n(sums.row(i), sums.cols, 0.0f);
      part(split.first(i), split.count(i), sums.row(i));
    });
    team_.Run(1, [&](int64_t) {
      int64_t first = 0;
      for (float* total : totals) {
        if (total != nullptr) kernels_.add_column_sums(sums.Cols(first, cols), total);
        first += cols;
      }
    });
  }

  ConstBf16Matrix Rounded(ConstMatrix x, Buffer<uint16_t>& memory);
  // Calls visit(a head of a sequence, its thread's scratch).
  template <typename Visit>
  void ForEachHead(const Attention& attention, const Visit& visit);

  void ClosedStatesBackward(const Step* steps, const StateGradients& gradients);
  void OpenStatesBackward(const StateLayer& layer, const Step* steps,
                          const StateGradients& gradients);

  CpuKernels kernels_;
  ThreadTeam team_;
  Precision precision_;
  // Working memory, which holds nothing between calls.
  Buffer<float> per_thread_{*this};
  Buffer<float> d_largest_{*this};
  Buffer<double> losses_{*this};
  Buffer<int32_t> indices_{*this};
  Buffer<float> open_tokens_{*this};
  Buffer<float> open_gradients_{*this};
  Buffer<uint16_t> rounded_a_{*this};
  Buffer<uint16_t> rounded_b_{*this};
};

}  // namespace peertrain::trainer
