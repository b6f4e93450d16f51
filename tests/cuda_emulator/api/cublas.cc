#include <cublas_v2.h>

#include <algorithm>

#include "cuda_emulator/api/call.h"
#include "cuda_emulator/api/streams.h"
#include "cuda_emulator/core/accesses.h"
#include "cuda_emulator/core/gemm.h"
#include "cuda_emulator/core/memory.h"
#include "cuda_emulator/core/settings.h"

namespace peertrain::emulator {
namespace {

struct Blas {
  cudaStream_t stream = nullptr;
  cublasMath_t math = CUBLAS_DEFAULT_MATH;
  cublasPointerMode_t pointers = CUBLAS_POINTER_MODE_HOST;
  void* workspace = nullptr;
  size_t workspace_bytes = 0;
};

auto& handles = *new Handles<cublasHandle_t, Blas>("a cuBLAS handle");

// cuBLAS has statuses of its own, and leaves cudaGetLastError alone.
cublasStatus_t CallBlas(const char* function, cublasHandle_t handle,
                        const std::function<cublasStatus_t(Blas&)>& body) {
  if (handle == nullptr) return CUBLAS_STATUS_NOT_INITIALIZED;
  cublasStatus_t status = CUBLAS_STATUS_EXECUTION_FAILED;
  Call(function, [&] {
    status = body(handles[handle]);
    return cudaSuccess;
  });
  return status;
}

template <typename Change>
cublasStatus_t ChangeBlas(const char* function, cublasHandle_t handle, const Change& change) {
  return CallBlas(function, handle, [&](Blas& blas) {
    change(blas);
    return CUBLAS_STATUS_SUCCESS;
  });
}

bool HasAmpereFormats() { return settings().architecture >= 80; }

// op(operand) is [rows, columns].
Operand OperandOf(const void* data, Format format, cublasOperation_t operation, int rows,
                  int columns, int leading) {
  const bool transposed = operation != CUBLAS_OP_N;
  if (transposed) std::swap(rows, columns);
  return {data, format, rows, columns, leading, transposed};
}

void CheckOperand(const char* what, const Operand& operand, int device) {
  if (operand.span_bytes() == 0) return;
  CheckRange(what, operand.data, operand.span_bytes(), device);
  if (reinterpret_cast<uintptr_t>(operand.data) % operand.element_bytes() != 0) {
    Fault("misaligned address: ", what, " starts ", DescribeAddress(operand.data));
  }
}

void Note(const char* what, const Operand& operand, Access access, bool is_input) {
  const size_t element = operand.element_bytes();
  for (size_t column = 0; column < operand.columns && operand.rows > 0; ++column) {
    const auto* begin =
        static_cast<const std::byte*>(operand.data) + column * operand.leading * element;
    if (is_input) CheckInitialized(what, begin, operand.rows * element, element);
    NoteAccess(begin, operand.rows * element, access);
  }
}

// The host's scalar is read during the call, and the device's when the product runs.
std::function<float()> Scalar(const Blas& blas, const void* pointer, int device) {
  const auto* scalar = static_cast<const float*>(pointer);
  if (blas.pointers == CUBLAS_POINTER_MODE_HOST) return [value = *scalar] { return value; };
  return [=] {
    CheckRange("a GEMM's alpha or beta", scalar, sizeof *scalar, device);
    NoteAccess(scalar, sizeof *scalar, Access::kRead);
    return *scalar;
  };
}

cublasStatus_t Multiply(const Blas& blas, const void* alpha, const Operand& a, const Operand& b,
                        const void* beta, const Operand& c) {
  for (const Operand& operand : {a, b, c}) {
    if (operand.rows < 0 || operand.columns < 0 || operand.leading < std::max(1, operand.rows)) {
      return CUBLAS_STATUS_INVALID_VALUE;
    }
  }
  if (c.span_bytes() == 0) return CUBLAS_STATUS_SUCCESS;
  if (alpha == nullptr || beta == nullptr) return CUBLAS_STATUS_INVALID_VALUE;
  const int device = current_device();
  const auto check = [=] {
    CheckOperand("a GEMM's A", a, device);
    CheckOperand("a GEMM's B", b, device);
    CheckOperand("a GEMM's C", c, device);
    if (blas.workspace_bytes != 0) {
      CheckRange("cuBLAS's workspace", blas.workspace, blas.workspace_bytes, device);
    }
  };
  check();
  const Work work{"a GEMM", nullptr,
                  [=, alpha = Scalar(blas, alpha, device), beta = Scalar(blas, beta, device)] {
                    check();
                    Note("a GEMM's A", a, Access::kRead, true);
                    Note("a GEMM's B", b, Access::kRead, true);
                    timeline.BeginBlock();  // So that an overlap shows as a race.
                    Note("a GEMM's C", c, Access::kWrite, beta() != 0);
                    if (blas.workspace_bytes != 0) NoteAccess(blas.workspace, 1, Access::kWrite);
                    Gemm(alpha(), a, b, beta(), c);
                  }};
  const cudaError_t status = Submit(
      blas.stream, [work](Stream& stream) { stream.Add(work); }, &Counts::gemm_launches);
  return status == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

Format FloatFormat(const Blas& blas, cublasComputeType_t compute) {
  const bool tf32 =
      compute == CUBLAS_COMPUTE_32F_FAST_TF32 ||
      (compute == CUBLAS_COMPUTE_32F && (blas.math & 0xf) == CUBLAS_TF32_TENSOR_OP_MATH);
  return tf32 && HasAmpereFormats() ? Format::kFp32AsTf32 : Format::kFp32;
}

}  // namespace

extern "C" {

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  const cudaError_t status = Call("cublasCreate", [&] {
    EMULATOR_TRY(CheckCaptureMode());  // It allocates.
    *handle = handles.Add({});
    return cudaSuccess;
  });
  return status == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_INITIALIZED;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  return ChangeBlas("cublasDestroy", handle, [&](Blas&) {
    if (CheckNoCaptureOnDevice() == cudaSuccess) HostWaitsForDevice();
    handles.Destroy(handle);
  });
}

cublasStatus_t cublasGetVersion(cublasHandle_t /*handle*/, int* version) {
  *version = CUBLAS_VERSION;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetProperty(libraryPropertyType type, int* value) {
  if (type > PATCH_LEVEL) return CUBLAS_STATUS_INVALID_VALUE;
  *value = type == MAJOR_VERSION   ? CUBLAS_VER_MAJOR
           : type == MINOR_VERSION ? CUBLAS_VER_MINOR
                                   : CUBLAS_VER_PATCH;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t streamId) {
  return ChangeBlas("cublasSetStream", handle, [&](Blas& blas) {
    StreamOf(streamId);
    blas.stream = streamId;
    blas.workspace_bytes = 0;  // As documented, it goes back to cuBLAS's own workspace.
  });
}

cublasStatus_t cublasGetStream(cublasHandle_t handle, cudaStream_t* streamId) {
  return ChangeBlas("cublasGetStream", handle, [&](Blas& blas) { *streamId = blas.stream; });
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace,
                                  size_t workspaceSizeInBytes) {
  if (reinterpret_cast<uintptr_t>(workspace) % 256 != 0) return CUBLAS_STATUS_INVALID_VALUE;
  return ChangeBlas("cublasSetWorkspace", handle, [&](Blas& blas) {
    blas.workspace = workspace;
    blas.workspace_bytes = workspaceSizeInBytes;
  });
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  return ChangeBlas(__func__, handle, [&](Blas& blas) { blas.math = mode; });
}

cublasStatus_t cublasGetMathMode(cublasHandle_t handle, cublasMath_t* mode) {
  return ChangeBlas(__func__, handle, [&](Blas& blas) { *mode = blas.math; });
}

cublasStatus_t cublasSetPointerMode(cublasHandle_t handle, cublasPointerMode_t mode) {
  return ChangeBlas("cublasSetPointerMode", handle, [&](Blas& blas) { blas.pointers = mode; });
}

cublasStatus_t cublasSetAtomicsMode(cublasHandle_t handle, cublasAtomicsMode_t mode) {
  return ChangeBlas(__func__, handle, [&](Blas&) {
    if (mode != CUBLAS_ATOMICS_NOT_ALLOWED) Fault("cuBLAS's atomics would make results vary");
  });
}

cublasStatus_t cublasSgemm(cublasHandle_t handle, cublasOperation_t transa,
                           cublasOperation_t transb, int m, int n, int k, const float* alpha,
                           const float* A, int lda, const float* B, int ldb, const float* beta,
                           float* C, int ldc) {
  return CallBlas("cublasSgemm", handle, [&](Blas& blas) {
    const Format format = FloatFormat(blas, CUBLAS_COMPUTE_32F);
    return Multiply(blas, alpha, OperandOf(A, format, transa, m, k, lda),
                    OperandOf(B, format, transb, k, n, ldb), beta, {C, Format::kFp32, m, n, ldc});
  });
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t transa,
                            cublasOperation_t transb, int m, int n, int k, const void* alpha,
                            const void* A, cudaDataType Atype, int lda, const void* B,
                            cudaDataType Btype, int ldb, const void* beta, void* C,
                            cudaDataType Ctype, int ldc, cublasComputeType_t computeType,
                            cublasGemmAlgo_t /*algo*/) {
  return CallBlas(__func__, handle, [&](Blas& blas) {
    const bool plain =
        computeType == CUBLAS_COMPUTE_32F || computeType == CUBLAS_COMPUTE_32F_PEDANTIC;
    const bool fp32 = Atype == CUDA_R_32F && (plain || computeType == CUBLAS_COMPUTE_32F_FAST_TF32);
    const bool bf16 = Atype == CUDA_R_16BF && plain && HasAmpereFormats();
    if (Atype != Btype || Ctype != CUDA_R_32F || !(fp32 || bf16))
      return CUBLAS_STATUS_NOT_SUPPORTED;
    const Format format = bf16 ? Format::kBf16 : FloatFormat(blas, computeType);
    return Multiply(blas, alpha, OperandOf(A, format, transa, m, k, lda),
                    OperandOf(B, format, transb, k, n, ldb), beta, {C, Format::kFp32, m, n, ldc});
  });
}

}  // extern "C"
}  // namespace peertrain::emulator
