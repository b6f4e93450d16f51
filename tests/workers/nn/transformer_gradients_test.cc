// The reference's backward kernels for transformers, against finite differences.

#include "nn/cpu/cpu_device.h"
#include "workers/nn/fixtures.h"

namespace peertrain::trainer {
namespace {

void CheckSmoothGradient(HostMatrix<float>& values, const HostMatrix<float>& gradient,
                         const std::function<double()>& objective) {
  CheckGradient(values.values, gradient.values, objective, 1e-2f, 1e-3);
}

TEST_CASE("NormalizeSumBackward gives the gradients of NormalizeSum") {
  const bool has_bias = GENERATE(false, true);
  constexpr int kRows = 4, kCols = 7;
  CpuDevice device(ReferenceKernels(), 1);
  auto x = RandomMatrix(kRows, kCols, 1), residual = RandomMatrix(kRows, kCols, 2);
  auto dy = RandomMatrix(kRows, kCols, 3), tensors = RandomMatrix(3, kCols, 4);
  HostMatrix<float> normalized(kRows, kCols), y(kRows, kCols), dx(kRows, kCols);
  std::vector<float> scales(kRows);
  const auto rows_of = [&]<typename T>(MatrixView<T> all) {
    return SumNormTensors<T>{has_bias ? all.row(0) : nullptr, all.row(1), all.row(2)};
  };
  const SumNorm norm{.tensors = rows_of(ConstMatrix(tensors.view())),
                     .epsilon = 0.1f,
                     .before = Dropout::EachElement(0.3f, Random(5)),
                     .after = Dropout::EachElement(0.2f, Random(6)),
                     .normalized = normalized.view(),
                     .scales = scales.data()};
  const auto objective = [&] {
    std::copy(x.values.begin(), x.values.end(), normalized.values.begin());
    device.NormalizeSum(norm, residual.view(), y.view());
    return Dot(y.view(), dy.view());
  };

  objective();
  auto d_residual = dy;
  HostMatrix<float> d_tensors(3, kCols);
  device.NormalizeSumBackward(norm, d_residual.view(), rows_of(d_tensors.view()), dx.view());
  CheckSmoothGradient(x, dx, objective);
  CheckSmoothGradient(residual, d_residual, objective);
  CheckSmoothGradient(tensors, d_tensors, objective);
}

TEST_CASE("GeluBackward gives the gradients of Gelu, and its result again") {
  CpuDevice device(ReferenceKernels(), 1);
  auto x = RandomMatrix(5, 6, 1), dy = RandomMatrix(5, 6, 2), bias = RandomMatrix(1, 6, 3);
  for (float& value : x.values) value *= 3;
  HostMatrix<float> y(5, 6), d_bias(1, 6);
  const auto objective = [&] {
    device.Gelu(bias.values.data(), x.view(), y.view());
    return Dot(y.view(), dy.view());
  };

  objective();
  auto again = x, dx = dy;
  device.GeluBackward(bias.values.data(), again.view(), dx.view(), d_bias.values.data());
  CHECK(again.values == y.values);
  CheckSmoothGradient(x, dx, objective);
  CheckSmoothGradient(bias, d_bias, objective);
}

TEST_CASE("AttendBackward gives the gradient of Attend") {
  const float rate = GENERATE(0.0f, 0.3f);
  constexpr int kRows = 9, kHeads = 2, kWidth = 6;
  const std::vector<int32_t> starts = {0, 5, 6, kRows};
  CpuDevice device(ReferenceKernels(), 1);
  auto qkv = RandomMatrix(kRows, 3 * kWidth, 1), dy = RandomMatrix(kRows, kWidth, 2);
  for (float& value : qkv.values) value *= 2;
  HostMatrix<float> log_sums(kRows, kHeads), y(kRows, kWidth);
  const Attention attention{.starts = starts.data(),
                            .sequences = 3,
                            .longest = 5,
                            .heads = kHeads,
                            .qkv = qkv.view(),
                            .dropout = Dropout::EachElement(rate, Random(3)),
                            .log_sums = log_sums.view()};
  const auto objective = [&] {
    device.Attend(attention, y.view());
    return Dot(y.view(), dy.view());
  };

  objective();
  auto d_qkv = qkv;
  device.AttendBackward(attention, y.view(), dy.view(), d_qkv.view());
  CheckSmoothGradient(qkv, d_qkv, objective);
}

}  // namespace
}  // namespace peertrain::trainer
