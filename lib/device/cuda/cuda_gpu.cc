// The module's entry: opens a GPU, or says why it cannot.

#include <optional>
#include <string>
#include <type_traits>

#include "base/module.h"
#include "device/cuda/cuda_device.h"
#include "device/cuda/gpu_state.h"
#include "device/cuda/kernels.h"
#include "device/gpu.h"

namespace peertrain::cuda {
namespace {

// What NVIDIA recommends for the largest GPUs.
constexpr size_t kCublasWorkspaceBytes = size_t{32} << 20;

std::string VersionText(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

std::string DriverTooOld() {
  int driver = 0;
  const bool found = cudaDriverGetVersion(&driver) == cudaSuccess && driver > 0;
  const std::string built = "peertrain was built with CUDA " + VersionText(CUDART_VERSION);
  if (!found) return built + ", and finds no NVIDIA driver; install one";
  return "the NVIDIA driver is too old: it runs CUDA " + VersionText(driver) + ", and " + built +
         "; update the driver, or build with a CUDA toolkit of at most " + VersionText(driver);
}

std::string NoCodeFor(int architecture) {
  const std::string number = std::to_string(architecture);
  // CUDA 13 dropped all that is older than Turing.
  return "this build has no code for sm_" + number +
         ": build again with -DCMAKE_CUDA_ARCHITECTURES=" + number +
         (architecture < 75 ? " and a CUDA 12 toolkit" : "");
}

class CudaGpu final : public Gpu {
 public:
  // Without a `borrowed` stream it makes its own.
  CudaGpu(int id, std::optional<cudaStream_t> borrowed)
      : state_(id), owns_stream_(!borrowed), work_(borrowed.value_or(nullptr)) {}

  ~CudaGpu() override {
    if (!opened_) return;
    const OnGpu on(state_);
    Errors& errors = state_.errors;
    errors.Check(cudaStreamSynchronize(work_), "cudaStreamSynchronize");
    if (cublas_ != nullptr) errors.Check(cublasDestroy(cublas_), "cublasDestroy");
    errors.Check(cudaFree(workspace_), "cudaFree");
    if (owns_stream_) errors.Check(cudaStreamDestroy(work_), "cudaStreamDestroy");
  }

  // The problem, or nothing.
  std::string Open() {
    Errors& errors = state_.errors;
    const cudaError_t selected = cudaSetDevice(state_.gpu);
    if (selected == cudaErrorInsufficientDriver) return DriverTooOld();
    cudaDeviceProp properties{};
    if (errors.Check(selected, "cudaSetDevice") &&
        PEERTRAIN_CUDA(errors, cudaGetDeviceProperties(&properties, state_.gpu))) {
      cudaError_t loaded = LoadRegionKernels();
      if (loaded == cudaSuccess) loaded = LoadChunkKernels();
      // The driver would have to compile PTX that is newer than itself.
      if (loaded == cudaErrorUnsupportedPtxVersion) return DriverTooOld();
      if (loaded == cudaErrorNoKernelImageForDevice || loaded == cudaErrorInvalidDeviceFunction) {
        return NoCodeFor(10 * properties.major + properties.minor);
      }
      errors.Check(loaded, "cudaFuncGetAttributes");
    }
    if (const std::optional<int> other = OtherGpuOfStream()) {
      return "it belongs to gpu " + std::to_string(*other);
    }
    CreateStreamAndHandle();
    DescribeArithmetic(properties);
    if (errors.ok()) return "";
    return errors.message() +
           "; nvidia-smi shows whether other programs have its memory or hold it exclusively";
  }

  int runtime_version() const override { return runtime_version_; }
  CUstream_st* stream() const override { return work_; }
  cublasContext* cublas() const override { return cublas_; }

  std::unique_ptr<Device> MakeDevice() override {
    return MakeCudaDevice(state_.gpu, work_, arithmetic_);
  }

  std::unique_ptr<Gpu> WithStream(CUstream_st* stream, std::string& problem) const override {
    return OpenOn(state_.gpu, stream, problem);
  }

  static std::unique_ptr<Gpu> OpenOn(int id, std::optional<cudaStream_t> borrowed,
                                     std::string& problem) {
    auto gpu = std::make_unique<CudaGpu>(id, borrowed);
    problem = gpu->Open();
    if (!problem.empty()) return nullptr;
    return gpu;
  }

 private:
  // Before 12.8, CUDA cannot tell. A foreign stream then fails at the end of the first batch.
  std::optional<int> OtherGpuOfStream() {
#if CUDART_VERSION >= 12080
    if (owns_stream_ || !state_.errors.ok()) return std::nullopt;
    int gpu = 0;
    const cudaError_t status = cudaStreamGetDevice(work_, &gpu);
    if (status == cudaErrorCallRequiresNewerDriver) return std::nullopt;
    if (state_.errors.Check(status, "cudaStreamGetDevice") && gpu != state_.gpu) return gpu;
#endif
    return std::nullopt;
  }

  void CreateStreamAndHandle() {
    Errors& errors = state_.errors;
    // A blocking stream, so that a user's plain cudaMemcpy is ordered with it.
    if (owns_stream_) PEERTRAIN_CUDA(errors, cudaStreamCreateWithFlags(&work_, cudaStreamDefault));
    opened_ = errors.ok();
    PEERTRAIN_CUDA(errors, cudaMalloc(&workspace_, kCublasWorkspaceBytes));
    PEERTRAIN_CUDA(errors, cublasCreate(&cublas_));
    // In this order, because setting the stream drops the workspace.
    PEERTRAIN_CUDA(errors, cublasSetStream(cublas_, work_));
    PEERTRAIN_CUDA(errors, cublasSetWorkspace(cublas_, workspace_, kCublasWorkspaceBytes));
  }

  // cuBLAS repeats its bits only within a version, an architecture and a count of multiprocessors.
  void DescribeArithmetic(const cudaDeviceProp& properties) {
    int cublas_version = 0;
    PEERTRAIN_CUDA(state_.errors, cudaRuntimeGetVersion(&runtime_version_));
    PEERTRAIN_CUDA(state_.errors, cublasGetVersion(cublas_, &cublas_version));
    arithmetic_ = std::string(properties.name) + " with " +
                  std::to_string(properties.multiProcessorCount) + " multiprocessors, CUDA " +
                  VersionText(runtime_version_) + ", cuBLAS " + std::to_string(cublas_version);
  }

  GpuState state_;
  const bool owns_stream_;
  cudaStream_t work_;
  bool opened_ = false;
  cublasHandle_t cublas_ = nullptr;
  void* workspace_ = nullptr;
  int runtime_version_ = 0;
  std::string arithmetic_;
};

std::unique_ptr<Gpu> Open(int id, std::string& problem) {
  return CudaGpu::OpenOn(id, std::nullopt, problem);
}
static_assert(std::is_same_v<decltype(Open), OpenGpu>);

}  // namespace
}  // namespace peertrain::cuda

PEERTRAIN_MODULE_ENTRY(peertrain::cuda::Open)
