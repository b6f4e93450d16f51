#pragma once

#include <map>

#include "nn/buffer.h"
#include "nn/cuda/busy_timer.h"
#include "nn/cuda/command_list.h"
#include "nn/gpu_device.h"

namespace peertrain::trainer {

// A matrix as cuBLAS reads it: its rows do not overlap, and its elements may be bf16.
struct Operand {
  const void* data = nullptr;
  int64_t rows = 0;
  int64_t cols = 0;
  int64_t stride = 0;
  int64_t element_bytes = sizeof(float);

  template <typename T>
  static Operand Of(MatrixView<T> matrix) {
    return {matrix.data, matrix.rows, matrix.cols, matrix.stride, sizeof(T)};
  }
};

// Memory and products are in cuda_device.cc, and the kernels in the .cu files.
class CudaDevice final : public GpuDevice {
 public:
  explicit CudaDevice(const GpuOptions& options);
  ~CudaDevice() override;

  std::string failure() const override { return queue_.errors.message(); }
  GpuMemory Rehearse(const std::function<void()>& calls) override;
  void ReserveUploads(int64_t bytes) override;
  double busy_seconds() const override { return timer_.seconds(); }

  bool is_gpu() const override { return true; }
  void Submit() override;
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
  void Gemm(Product product, Operand a, Operand b, Write write, Matrix c);
  // x itself, or else its copy in `memory`, when its rows overlap or blocks compute in bf16.
  Operand BlockOperand(ConstMatrix x, Buffer<std::byte>& memory);
  // Runs the kernel that finds the pieces' gradient as T, and adds the sums of its columns.
  template <typename T>
  Operand PiecesBackward(BlockTensors<const float> block, Dropout dropout, const BlockTrace& trace,
                         ConstMatrix dy, BlockTensors<float> d_block);

  void SumLosses(const float* losses, int64_t rows, Write write, double* total);

  // Makes it large enough for `bytes`. Null after a failure.
  void* PinnedForDownload(size_t bytes);

  Precision precision_;
  CudaQueue queue_;
  cuda::Uploader uploader_{queue_.errors, queue_.stream};
  CommandList commands_;
  BusyTimer timer_{queue_};

  // Their sizes, by address.
  std::map<void*, size_t> allocations_;
  // What a rehearsal hands out in place of memory that could not be had.
  std::map<void*, std::unique_ptr<std::byte>> stand_ins_;
  bool rehearsing_ = false;
  void* download_ = nullptr;
  size_t download_bytes_ = 0;

  // Working memory, which holds nothing between calls.
  Buffer<std::byte> inputs_{*this};
  Buffer<std::byte> weights_{*this};
  Buffer<float> products_{*this};
  Buffer<float> partial_sums_{*this};
  Buffer<Tag> choices_{*this};
  Buffer<int32_t> reach_{*this};
};

}  // namespace peertrain::trainer
