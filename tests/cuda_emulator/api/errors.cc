// The names and texts of the errors that the emulator can return.
#include <cublas_v2.h>
#include <cuda.h>

#include <span>

#include "cuda_emulator/api/call.h"

namespace peertrain::emulator {
namespace {

struct Error {
  int code;
  const char* name;
  const char* text;
};

#define NAMED(code) code, #code

constexpr Error kRuntimeErrors[] = {
    {NAMED(cudaSuccess), "no error"},
    {NAMED(cudaErrorInvalidValue), "invalid argument"},
    {NAMED(cudaErrorMemoryAllocation), "out of memory"},
    {NAMED(cudaErrorInvalidConfiguration), "invalid configuration argument"},
    {NAMED(cudaErrorInvalidPitchValue), "invalid pitch argument"},
    {NAMED(cudaErrorInvalidMemcpyDirection), "invalid copy direction for memcpy"},
    {NAMED(cudaErrorInsufficientDriver),
     "CUDA driver version is insufficient for CUDA runtime version"},
    {NAMED(cudaErrorInvalidDeviceFunction), "invalid device function"},
    {NAMED(cudaErrorNoDevice), "no CUDA-capable device is detected"},
    {NAMED(cudaErrorInvalidDevice), "invalid device ordinal"},
    {NAMED(cudaErrorNoKernelImageForDevice),
     "no kernel image is available for execution on the device"},
    {NAMED(cudaErrorInvalidResourceHandle), "invalid resource handle"},
    {NAMED(cudaErrorIllegalState), "the operation cannot be performed in the present state"},
    {NAMED(cudaErrorNotReady), "device not ready"},
    {NAMED(cudaErrorStreamCaptureUnsupported), "operation not permitted when stream is capturing"},
    {NAMED(cudaErrorStreamCaptureInvalidated),
     "operation failed due to a previous error during capture"},
    {NAMED(cudaErrorStreamCaptureIsolation),
     "dependency created on uncaptured work in another stream"},
    {NAMED(cudaErrorStreamCaptureImplicit),
     "operation would make the legacy stream depend on a capturing blocking stream"},
    {NAMED(cudaErrorCapturedEvent),
     "operation not permitted on an event last recorded in a capturing stream"},
    {NAMED(cudaErrorStreamCaptureWrongThread),
     "attempt to terminate a thread-local capture sequence from another thread"},
    {NAMED(cudaErrorUnknown), "unknown error"},
};

constexpr Error kDriverErrors[] = {
    {NAMED(CUDA_SUCCESS), "no error"},
    {NAMED(CUDA_ERROR_INVALID_VALUE), "invalid argument"},
    {NAMED(CUDA_ERROR_NOT_INITIALIZED), "initialization error"},
    {NAMED(CUDA_ERROR_NO_DEVICE), "no CUDA-capable device is detected"},
    {NAMED(CUDA_ERROR_INVALID_DEVICE), "invalid device ordinal"},
    {NAMED(CUDA_ERROR_UNKNOWN), "unknown error"},
};

constexpr Error kCublasErrors[] = {
    {NAMED(CUBLAS_STATUS_SUCCESS), "success"},
    {NAMED(CUBLAS_STATUS_NOT_INITIALIZED), "the library was not initialized"},
    {NAMED(CUBLAS_STATUS_ALLOC_FAILED), "the resource allocation failed"},
    {NAMED(CUBLAS_STATUS_INVALID_VALUE),
     "an unsupported value or parameter was passed to the function"},
    {NAMED(CUBLAS_STATUS_EXECUTION_FAILED), "the function failed to launch on the GPU"},
    {NAMED(CUBLAS_STATUS_NOT_SUPPORTED), "the requested functionality is not supported"},
};

Error Find(std::span<const Error> errors, int code, const char* unknown) {
  for (const Error& error : errors) {
    if (error.code == code) return error;
  }
  return {code, unknown, unknown};
}

constexpr char kUnknown[] = "unrecognized error code";

}  // namespace

extern "C" {

cudaError_t cudaGetLastError() { return std::exchange(last_error(), cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return last_error(); }

const char* cudaGetErrorName(cudaError_t error) {
  return Find(kRuntimeErrors, error, kUnknown).name;
}
const char* cudaGetErrorString(cudaError_t error) {
  return Find(kRuntimeErrors, error, kUnknown).text;
}

const char* cublasGetStatusName(cublasStatus_t status) {
  return Find(kCublasErrors, status, kUnknown).name;
}
const char* cublasGetStatusString(cublasStatus_t status) {
  return Find(kCublasErrors, status, kUnknown).text;
}

CUresult cuGetErrorName(CUresult error, const char** pStr) {
  *pStr = Find(kDriverErrors, error, nullptr).name;
  return *pStr != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char** pStr) {
  *pStr = Find(kDriverErrors, error, nullptr).text;
  return *pStr != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

}  // extern "C"
}  // namespace peertrain::emulator
