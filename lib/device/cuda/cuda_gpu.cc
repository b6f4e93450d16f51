// The module's entry: opens a GPU, or says why it cannot.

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
  explicit CudaGpu(int id) : state_(id) {}

  ~CudaGpu() override {
    if (work_ == nullptr) return;
    const OnGpu on(state_);
    Errors& errors = state_.errors;
    errors.Check(cudaStreamSynchronize(work_), "cudaStreamSynchronize");
    if (cublas_ != nullptr) errors.Check(cublasDestroy(cublas_), "cublasDestroy");
    errors.Check(cudaFree(workspace_), "cudaFree");
    errors.Check(cudaStreamDestroy(work_), "cudaStreamDestroy");
  }

  // The problem, or nothing.
  std::string Open() {
    Errors& errors = state_.errors;
    const cudaError_t selected = cudaSetDevice(state_.gpu);
    if (selected == cudaErrorInsufficientDriver) return DriverTooOld();
    cudaDeviceProp properties{};
    if (errors.Check(selected, "cudaSetDevice") &&
        PEERTRAIN_CUDA(errors, cudaGetDeviceProperties(&properties, state_.gpu))) {
      const cudaError_t loaded = LoadKernels();
      // The driver would have to compile PTX that is newer than itself.
      if (loaded == cudaErrorUnsupportedPtxVersion) return DriverTooOld();
      if (loaded == cudaErrorNoKernelImageForDevice || loaded == cudaErrorInvalidDeviceFunction) {
        return NoCodeFor(10 * properties.major + properties.minor);
      }
      errors.Check(loaded, "cudaFuncGetAttributes");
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

 private:
  void CreateStreamAndHandle() {
    Errors& errors = state_.errors;
    // A blocking stream, so that a user's plain cudaMemcpy is ordered with it.
    PEERTRAIN_CUDA(errors, cudaStreamCreateWithFlags(&work_, cudaStreamDefault));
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
  cudaStream_t work_ = nullptr;
  cublasHandle_t cublas_ = nullptr;
  void* workspace_ = nullptr;
  int runtime_version_ = 0;
  std::string arithmetic_;
};

std::unique_ptr<Gpu> Open(int id, std::string& problem) {
  auto gpu = std::make_unique<CudaGpu>(id);
  problem = gpu->Open();
  if (!problem.empty()) return nullptr;
  return gpu;
}
static_assert(std::is_same_v<decltype(Open), OpenGpu>);

}  // namespace
}  // namespace peertrain::cuda

PEERTRAIN_MODULE_ENTRY(peertrain::cuda::Open)
