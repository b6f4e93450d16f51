#include <cmath>
#include <cstdint>
#include <vector>

#include "cuda_emulator/tests/owned.h"
#include "support/test.h"

namespace peertrain::test {
namespace {

constexpr float kOne = 1;
constexpr float kZero = 0;

// Column-major, with a gap after each column. Small integers, so that every sum is exact.
struct Matrix {
  Matrix(int rows, int columns, bool transposed, int salt)
      : transposed(transposed),
        leading((transposed ? columns : rows) + 2),
        values(leading * (transposed ? rows : columns) + 1) {
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<int>(i * salt % 11) - 5;
  }

  float& operator()(int i, int j) { return values[transposed ? i * leading + j : j * leading + i]; }
  cublasOperation_t operation() const { return transposed ? CUBLAS_OP_T : CUBLAS_OP_N; }

  bool transposed;
  int leading;
  std::vector<float> values;
};

// a × b, of one element each.
template <typename T>
float Product(cublasHandle_t cublas, T a, T b, cudaDataType type, cublasComputeType_t compute) {
  const auto operands = OnDevice(std::vector{a, b});
  const auto c = Uninitialized<float>(1);
  Must(cublasGemmEx(cublas, CUBLAS_OP_N, CUBLAS_OP_N, 1, 1, 1, &kOne, operands, type, 1,
                    operands + 1, type, 1, &kZero, c, CUDA_R_32F, 1, compute, CUBLAS_GEMM_DEFAULT));
  return OnHost(c, 1)[0];
}

TEST_CASE("A GEMM is column-major, with any transposition and odd sizes") {
  const int m = GENERATE(1, 19), n = 7, k = GENERATE(0, 1, 37);
  const bool transposes_a = GENERATE(false, true), transposes_b = GENERATE(false, true);
  Matrix a(m, k, transposes_a, 3), b(k, n, transposes_b, 7), c(m, n, false, 5);
  const auto on_a = OnDevice(a.values), on_b = OnDevice(b.values), on_c = OnDevice(c.values);
  const auto cublas = NewCublas();
  const float alpha = 2, beta = -3;
  Must(cublasSgemm(cublas, a.operation(), b.operation(), m, n, k, &alpha, on_a, a.leading, on_b,
                   b.leading, &beta, on_c, c.leading));

  for (int i = 0; i < m; ++i) {
    for (int j = 0; j < n; ++j) {
      c(i, j) *= beta;
      for (int term = 0; term < k; ++term) c(i, j) += alpha * a(i, term) * b(term, j);
    }
  }
  CHECK(OnHost(on_c, c.values.size()) == c.values);
}

TEST_CASE("TF32 and bf16 operands have the bits of their formats, and no more") {
  const auto cublas = NewCublas();
  const float fine = 1 + std::ldexp(1.0f, -10) + std::ldexp(1.0f, -12);
  const float coarse = 1 + std::ldexp(1.0f, -10);
  CHECK(Product(cublas, fine, kOne, CUDA_R_32F, CUBLAS_COMPUTE_32F) == fine);
  CHECK(Product(cublas, fine, kOne, CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32) == coarse);
  Must(cublasSetMathMode(cublas, CUBLAS_TF32_TENSOR_OP_MATH));
  CHECK(Product(cublas, kOne, fine, CUDA_R_32F, CUBLAS_COMPUTE_32F) == coarse);
  // 1 + 2⁻⁷, whose square only an fp32 result can hold.
  CHECK(Product<uint16_t>(cublas, 0x3f81, 0x3f81, CUDA_R_16BF, CUBLAS_COMPUTE_32F) ==
        129 * 129 / 16384.0f);
  CHECK_THROWS_AS(Product<uint16_t>(cublas, 0, 0, CUDA_R_16BF, CUBLAS_COMPUTE_32F_FAST_TF32),
                  std::runtime_error);
}

TEST_CASE("A GEMM refuses the arguments that cuBLAS refuses") {
  const auto x = OnDevice(std::vector<float>(100, 1));
  const auto cublas = NewCublas();
  const auto status = [&](int m, int lda, int ldb, int ldc) {
    return cublasSgemm(cublas, CUBLAS_OP_T, CUBLAS_OP_N, m, 3, 4, &kOne, x, lda, x, ldb, &kZero,
                       x + 50, ldc);
  };
  CHECK(status(2, 4, 4, 2) == CUBLAS_STATUS_SUCCESS);
  CHECK(status(0, 4, 4, 1) == CUBLAS_STATUS_SUCCESS);
  CHECK(status(2, 3, 4, 2) == CUBLAS_STATUS_INVALID_VALUE);
  CHECK(status(2, 4, 3, 2) == CUBLAS_STATUS_INVALID_VALUE);
  CHECK(status(2, 4, 4, 1) == CUBLAS_STATUS_INVALID_VALUE);
  CHECK(status(0, 4, 4, 0) == CUBLAS_STATUS_INVALID_VALUE);
  CHECK(status(-1, 4, 4, 2) == CUBLAS_STATUS_INVALID_VALUE);
  CHECK(cublasSetWorkspace(cublas, x + 1, 4) == CUBLAS_STATUS_INVALID_VALUE);
}

TEST_CASE("A captured GEMM keeps the host's scalars, and reads the device's at each launch") {
  const bool on_device = GENERATE(false, true);
  std::vector<float> scalars = {2, 0};
  const auto device_scalars = OnDevice(scalars), a = OnDevice<float>({3}),
             c = Uninitialized<float>(1);
  const auto stream = NewStream();
  const auto cublas = NewCublas();
  Must(cublasSetStream(cublas, stream));
  if (on_device) Must(cublasSetPointerMode(cublas, CUBLAS_POINTER_MODE_DEVICE));
  const float* alpha = on_device ? device_scalars : scalars.data();
  const auto graph = Capture(stream, [&] {
    Must(
        cublasSgemm(cublas, CUBLAS_OP_N, CUBLAS_OP_N, 1, 1, 1, alpha, a, 1, a, 1, alpha + 1, c, 1));
  });

  scalars[0] = 10;
  Must(cudaMemcpyAsync(device_scalars, scalars.data(), 4, cudaMemcpyHostToDevice, stream));
  Must(cudaGraphLaunch(graph, stream));
  CHECK(OnHost(c, 1)[0] == (on_device ? 90 : 18));
}

}  // namespace
}  // namespace peertrain::test
