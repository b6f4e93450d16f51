#include "nn/cuda/cuda_device.h"

#include <algorithm>
#include <climits>

#include "base/module.h"

namespace peertrain::trainer {
namespace {

cudaDataType TypeOf(const Operand& operand) {
  return operand.element_bytes == sizeof(float) ? CUDA_R_32F : CUDA_R_16BF;
}

// cuBLAS is column-major, so it sees each matrix transposed, and is asked for cᵀ = bᵀ aᵀ.
void RunGemm(CudaQueue& queue, Product product, Operand a, Operand b, Write write, Matrix c,
             cublasComputeType_t compute) {
  const int64_t depth = product == Product::kAtB ? a.rows : a.cols;
  // A view of one row may have any stride.
  const auto leading = [](const auto& matrix) { return std::max(matrix.stride, matrix.cols); };
  if (std::max({c.rows, depth, leading(a), leading(b), leading(c)}) > INT_MAX) {
    return queue.errors.Fail("a matrix has more rows or columns than cuBLAS takes");
  }
  const float one = 1;
  const float keep = write == Write::kAdd ? 1 : 0;
  PEERTRAIN_CUDA(
      queue.errors,
      cublasGemmEx(queue.cublas, product == Product::kABt ? CUBLAS_OP_T : CUBLAS_OP_N,
                   product == Product::kAtB ? CUBLAS_OP_T : CUBLAS_OP_N, c.cols, c.rows, depth,
                   &one, b.data, TypeOf(b), leading(b), a.data, TypeOf(a), leading(a), &keep,
                   c.data, CUDA_R_32F, leading(c), compute, CUBLAS_GEMM_DEFAULT));
}

std::unique_ptr<GpuDevice> MakeCudaDevice(const GpuOptions& options) {
  return std::make_unique<CudaDevice>(options);
}

}  // namespace

CudaDevice::CudaDevice(const GpuOptions& options)
    : precision_(options.precision),
      queue_{.stream = options.stream, .cublas = options.cublas},
      commands_(queue_, uploader_, options.graphs) {}

CudaDevice::~CudaDevice() {
  commands_.Discard();
  if (download_ != nullptr) PEERTRAIN_CUDA(queue_.errors, cudaFreeHost(download_));
}

GpuMemory CudaDevice::Rehearse(const std::function<void()>& calls) {
  Submit();
  rehearsing_ = true;
  calls();
  commands_.Discard();
  rehearsing_ = false;

  size_t free = 0;
  size_t total = 0;
  PEERTRAIN_CUDA(queue_.errors, cudaMemGetInfo(&free, &total));
  GpuMemory memory{.available_bytes = static_cast<int64_t>(free)};
  for (const auto& [address, bytes] : allocations_) {
    memory.needed_bytes += bytes;
    if (!stand_ins_.contains(address)) memory.available_bytes += bytes;
  }
  if (!stand_ins_.empty()) {
    // The free bytes may be enough, but in pieces.
    memory.available_bytes = std::min(memory.available_bytes, memory.needed_bytes - 1);
    queue_.errors.Fail("the GPU is out of memory");
  }
  return memory;
}

void CudaDevice::ReserveUploads(int64_t bytes) {
  // Kernels' own values are far smaller than the batch that they belong to.
  uploader_.Reserve(bytes + bytes / 4 + CommandList::kSlots * sizeof(CommandList::Slot));
}

void CudaDevice::Submit() {
  if (rehearsing_ || commands_.empty()) return commands_.Discard();
  timer_.Time([&] { commands_.Submit(); });
}

void* CudaDevice::Allocate(size_t bytes) {
  if (!queue_.errors.ok()) return nullptr;
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, bytes);
  if (status == cudaErrorMemoryAllocation && rehearsing_) {
    cudaGetLastError();  // Or a later call would report it again.
    auto stand_in = std::make_unique<std::byte>();
    memory = stand_in.get();
    stand_ins_[memory] = std::move(stand_in);
  } else if (!queue_.errors.Check(status, "cudaMalloc")) {
    return nullptr;
  }
  allocations_[memory] = bytes;
  return memory;
}

void CudaDevice::Free(void* memory) {
  if (memory == nullptr) return;
  allocations_.erase(memory);
  if (stand_ins_.erase(memory) > 0) return;
  if (!rehearsing_) commands_.Run();
  PEERTRAIN_CUDA(queue_.errors, cudaStreamSynchronize(queue_.stream));
  PEERTRAIN_CUDA(queue_.errors, cudaFree(memory));
}

void CudaDevice::Upload(const void* host, size_t bytes, void* to) {
  Submit();
  if (!rehearsing_) uploader_.Upload(host, bytes, to);
}

void* CudaDevice::PinnedForDownload(size_t bytes) {
  if (bytes > download_bytes_) {
    if (download_ != nullptr) PEERTRAIN_CUDA(queue_.errors, cudaFreeHost(download_));
    download_ = nullptr;
    download_bytes_ = bytes;
    PEERTRAIN_CUDA(queue_.errors, cudaHostAlloc(&download_, bytes, cudaHostAllocDefault));
  }
  return download_;
}

void CudaDevice::Download(const void* from, size_t bytes, void* host) {
  Submit();
  if (bytes == 0) return;
  void* pinned = PinnedForDownload(bytes);
  const bool copied =
      !rehearsing_ &&
      PEERTRAIN_CUDA(queue_.errors,
                     cudaMemcpyAsync(pinned, from, bytes, cudaMemcpyDeviceToHost, queue_.stream)) &&
      PEERTRAIN_CUDA(queue_.errors, cudaStreamSynchronize(queue_.stream));
  if (!copied) {
    std::memset(host, 0, bytes);
    return;
  }
  std::memcpy(host, pinned, bytes);
  timer_.Collect();
}

void CudaDevice::Multiply(Product product, ConstMatrix a, ConstMatrix b, Write write, Matrix c) {
  Gemm(product, Operand::Of(a), Operand::Of(b), write, c);
}

void CudaDevice::MultiplyRounded(Product product, ConstMatrix a, ConstMatrix b, Write write,
                                 Matrix c) {
  if (precision_ != Precision::kBf16) return Multiply(product, a, b, write, c);
  const Operand left = BlockOperand(a, inputs_);
  Gemm(product, left, BlockOperand(b, weights_), write, c);
}

void CudaDevice::Gemm(Product product, Operand a, Operand b, Write write, Matrix c) {
  if (c.rows == 0 || c.cols == 0) return;
  if ((product == Product::kAtB ? a.rows : a.cols) == 0) {
    if (write == Write::kOverwrite) Zero(c);
    return;
  }
  // With bf16 too: the products that stay in floats are too small to pay for their conversion.
  const bool tf32 = precision_ != Precision::kFp32 && TypeOf(a) == CUDA_R_32F;
  commands_.Add(RunGemm, product, a, b, write, c,
                tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F);
}

}  // namespace peertrain::trainer

PEERTRAIN_MODULE_ENTRY(peertrain::trainer::MakeCudaDevice)
