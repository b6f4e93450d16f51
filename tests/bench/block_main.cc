// Times the products of one layer of the reference encoder, forward and backward: in the tuned fp32
// kernels, and as three dense bf16 products. Those are given their operands ready, and neither pick
// the winning pieces nor gather the windows, so a layer built on the same calls would be slower.

#include "base/instructions.h"
#include "nn/buffer.h"
#include "nn/cpu/cpu_device.h"
#include "peertrain/random.h"
#include "program.h"

namespace peertrain::bench {
namespace {

using trainer::Buffer;
using trainer::Matrix;
using trainer::Product;
using trainer::Write;

constexpr int64_t kWidth = 96;
constexpr int kPieces = 3;
constexpr int64_t kWindow = 3 * kWidth;

Matrix Noise(Buffer<float>& memory, int64_t rows, int64_t cols) {
  const Matrix matrix = memory.Resize(rows, cols);
  const Random random(rows);
  for (int64_t i = 0; i < rows * cols; ++i) matrix.data[i] = random.Normal(i);
  return matrix;
}

double Fp32Seconds(trainer::CpuDevice& device, int64_t rows) {
  Buffer<float> x(device), dx(device), y(device), dy(device), w(device), dw(device), b(device);
  Buffer<int32_t> winners(device);
  const Matrix biases = Noise(b, 2, kPieces * kWidth);
  const trainer::MaxoutTensors<const float> layer{Noise(w, kPieces * kWidth, kWindow),
                                                  biases.row(0), kPieces};
  const trainer::MaxoutTensors<float> d_layer{Noise(dw, kPieces * kWidth, kWindow), biases.row(1),
                                              kPieces};
  const Matrix windows = Noise(x, rows + 2, kWidth).Windows(1);
  const Matrix d_windows = Noise(dx, rows + 2, kWidth).Windows(1);
  Noise(dy, rows, kWidth);
  return LeastSeconds([&] {
    device.Maxout(layer, windows, y.Resize(rows, kWidth), winners.Resize(rows, kWidth));
    device.MaxoutBackward(layer, windows, winners.view(), dy.view(), d_layer, d_windows);
  });
}

double Bf16Seconds(trainer::CpuDevice& device, const trainer::CpuKernels& kernels, int64_t rows) {
  Buffer<float> floats(device), by_row(device), dw(device);
  Buffer<uint16_t> x(device), w(device), dy(device);
  kernels.round_to_bf16(Noise(floats, rows, kWindow), x.Resize(rows, kWindow));
  kernels.round_to_bf16(Noise(floats, rows, kPieces * kWidth), dy.Resize(rows, kPieces * kWidth));
  kernels.round_to_bf16(Noise(floats, kPieces * kWidth, kWindow),
                        w.Resize(kPieces * kWidth, kWindow));
  Noise(dw, kPieces * kWidth, kWindow);
  return LeastSeconds([&] {
    kernels.multiply_bf16(Product::kABt, x.view(), w.view(), Write::kOverwrite,
                          by_row.Resize(rows, kPieces * kWidth));
    kernels.multiply_bf16(Product::kAB, dy.view(), w.view(), Write::kOverwrite,
                          by_row.Resize(rows, kWindow));
    kernels.multiply_bf16(Product::kAtB, dy.view(), x.view(), Write::kAdd, dw.view());
  });
}

absl::Status Run(const Settings& settings) {
  RETURN_IF_ERROR(LimitInstructions());
  const auto rows = static_cast<int64_t>(settings.at("rows"));
  const trainer::CpuKernels kernels = trainer::TunedKernels();
  trainer::CpuDevice device(kernels, 1);
  Report({{"fp32_seconds", Fp32Seconds(device, rows)},
          {"bf16_seconds", trainer::CpuMultipliesBf16() ? Bf16Seconds(device, kernels, rows) : 0}});
  return absl::OkStatus();
}

}  // namespace
}  // namespace peertrain::bench

int main(int argc, char** argv) {
  return peertrain::bench::Main(argc, argv, {{"rows", 268}}, peertrain::bench::Run);
}
