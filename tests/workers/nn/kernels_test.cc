// The tuned kernels against the reference, on every instruction set that this CPU has.

#include <cfloat>

#include "checks/kernel_checks.h"
#include "hwy/targets.h"
#include "nn/cpu/cpu_device.h"
#include "workers/nn/fixtures.h"

namespace peertrain::trainer {
namespace {

using Results = std::vector<std::vector<float>>;

// Multiples of 1/4 in [−1, 1). Sums of their products are exact in any order, and often tie.
HostMatrix<float> CoarseMatrix(int64_t rows, int64_t cols, uint64_t seed) {
  HostMatrix<float> matrix = RandomMatrix(rows, cols, seed);
  for (float& value : matrix.values) value = std::floor(4 * value) / 4;
  return matrix;
}

std::vector<float> AsFloats(const HostMatrix<int32_t>& matrix) {
  return {matrix.values.begin(), matrix.values.end()};
}

// Its scale is 2, which keeps coarse values exact.
constexpr Dropout kHalf = Dropout::EachElement(0.5f, Random(1));

CpuKernels TunedKernelsFor(int64_t target) {
  hwy::SetSupportedTargetsForTest(target);
  const CpuKernels kernels = TunedKernels();
  hwy::SetSupportedTargetsForTest(0);
  return kernels;
}

void CheckAgainstReference(const std::function<Results(CpuDevice&)>& run, float tolerance = 0) {
  CpuDevice reference(ReferenceKernels(), 1);
  const Results expected = run(reference);
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    const CpuKernels kernels = TunedKernelsFor(target);
    for (const int threads : {1, 3}) {
      CpuDevice tuned(kernels, threads);
      const Results actual = run(tuned);
      for (size_t i = 0; i < expected.size(); ++i) {
        size_t wrong = 0;
        for (size_t j = 0; j < expected[i].size(); ++j) {
          wrong += !(std::abs(actual[i][j] - expected[i][j]) <= tolerance);
        }
        INFO(hwy::TargetName(target) << " on " << threads << " threads, result " << i);
        CHECK(wrong == 0);
      }
    }
  }
}

TEST_CASE("Tuned products and column sums are the reference's") {
  struct Sizes {
    int m, n, k;
  };
  const Sizes s = GENERATE(Sizes{0, 3, 2}, Sizes{3, 2, 0}, Sizes{1, 1, 1}, Sizes{1, 565, 7},
                           Sizes{5, 1, 9}, Sizes{53, 37, 21});
  CAPTURE(s.m, s.n, s.k);
  auto a = CoarseMatrix(s.m, s.k, 1), at = CoarseMatrix(s.k, s.m, 2);
  auto b = CoarseMatrix(s.k, s.n, 3), bt = CoarseMatrix(s.n, s.k, 4);
  CheckAgainstReference([&](CpuDevice& device) {
    Results results;
    for (const Write write : {Write::kOverwrite, Write::kAdd}) {
      const auto multiply = [&](Product product, ConstMatrix left, ConstMatrix right) {
        auto c = CoarseMatrix(s.m, s.n + 2, 5);
        device.Multiply(product, left, right, write, c.view().Cols(1, s.n));
        results.push_back(c.values);
      };
      multiply(Product::kAB, a.view(), b.view());
      multiply(Product::kABt, a.view(), bt.view());
      multiply(Product::kAtB, at.view(), b.view());
    }
    device.AddColumnSums(b.view(), results.emplace_back(s.n, 1.0f).data());
    return results;
  });
}

TEST_CASE("Tuned gathering is the reference's") {
  const int rows = GENERATE(0, 1, 77);
  const int cols = GENERATE(1, 53);
  auto table = CoarseMatrix(9, cols, 1), dy = CoarseMatrix(rows, cols, 2);
  HostMatrix<int32_t> indices(rows, GENERATE(1, 4));
  for (size_t i = 0; i < indices.values.size(); ++i) {
    indices.values[i] = static_cast<int32_t>(Random(3).Below(i, 10)) - 1;
  }
  CheckAgainstReference([&](CpuDevice& device) {
    auto y = CoarseMatrix(rows, cols + 2, 4), d_table = CoarseMatrix(9, cols, 5);
    device.Gather(table.view(), indices.view(), kHalf, y.view().Cols(1, cols));
    device.GatherBackward(dy.view(), {indices.view()}, kHalf, d_table.view());
    return Results{y.values, d_table.values};
  });
}

TEST_CASE("Tuned maxout is the reference's, ties included") {
  struct Sizes {
    int rows, width, window, units, pieces;
  };
  const Sizes s =
      GENERATE(Sizes{0, 3, 1, 3, 2}, Sizes{1, 1, 0, 1, 1}, Sizes{2, 7, 1, 7, 3},
               Sizes{7, 5, 3, 5, 2}, Sizes{67, 96, 1, 96, 3}, Sizes{130, 113, 2, 37, 4},
               Sizes{91, 101, 1, 50, 1}, Sizes{29, 217, 0, 33, 5}, Sizes{1301, 6, 1, 6, 2});
  CAPTURE(s.rows, s.width, s.window, s.units, s.pieces);
  const int inputs = (2 * s.window + 1) * s.width;
  auto x = CoarseMatrix(s.rows + 2 * s.window, s.width, 1), dy = CoarseMatrix(s.rows, s.units, 2);
  auto weights = CoarseMatrix(s.units * s.pieces, inputs, 3);
  // Winograd's transform divides by 3.
  for (float& weight : weights.values) weight *= 3;
  auto bias = CoarseMatrix(s.units, s.pieces, 4);
  CheckAgainstReference([&](CpuDevice& device) {
    const MaxoutTensors<const float> layer{weights.view(), bias.values.data(), s.pieces};
    auto y = dy, dx = x, d_weights = weights, d_bias = bias;
    HostMatrix<int32_t> winners(s.rows, s.units);
    device.Maxout(layer, x.view().Windows(s.window), y.view(), winners.view());
    device.MaxoutBackward(layer, x.view().Windows(s.window), winners.view(), dy.view(),
                          {d_weights.view(), d_bias.values.data(), s.pieces},
                          dx.view().Windows(s.window));
    return Results{y.values, AsFloats(winners), dx.values, d_weights.values, d_bias.values};
  });
}

TEST_CASE("Tuned layer norm is the reference's, to within rounding") {
  const int rows = GENERATE(0, 1, 77);
  const int cols = GENERATE(7, 53, 96);
  const bool with_residual = GENERATE(false, true);
  CAPTURE(rows, cols, with_residual);
  auto norm = RandomMatrix(2, cols, 1), dy = RandomMatrix(rows, cols, 2);
  // Each result sums about rows + cols terms, of a size up to about 4.
  const float tolerance = 4 * FLT_EPSILON * static_cast<float>(rows + cols);
  CheckAgainstReference(
      [&](CpuDevice& device) {
        const NormTensors<const float> tensors{norm.view().row(0), norm.view().row(1)};
        auto x = RandomMatrix(rows, cols, 3), y = dy, dx = dy, d_norm = norm;
        std::vector<float> scales(rows);
        device.Normalize(tensors, x.view(), scales.data(), kHalf,
                         with_residual ? y.view() : Matrix{}, y.view());
        device.NormalizeBackward(tensors, x.view(), scales.data(), kHalf, dy.view(),
                                 {d_norm.view().row(0), d_norm.view().row(1)}, dx.view());
        return Results{x.values, scales, y.values, dx.values, d_norm.values};
      },
      tolerance);
}

TEST_CASE("Tuned walks and their gradients are the reference's") {
  const int units = GENERATE(3, 37);
  const int pieces = GENERATE(1, 3);
  const int rows = 77, cols = units * pieces;
  const std::vector<Tag> classes = {
      {Move::kBegin, 0}, {Move::kIn, 0}, {Move::kLast, 0}, {Move::kOut}};
  const std::vector<Token> tokens(rows, {.continues = true});
  const std::vector<Walk> walks = {{0, 30}, {32, 50, {31, 0}}, {50, 75}};
  auto reduced = CoarseMatrix(rows, units, 1), own = CoarseMatrix(rows, cols, 2);
  auto closed = CoarseMatrix(2, cols, 3), open_weights = CoarseMatrix(2 * units, cols, 4);
  auto upper = CoarseMatrix(units + 1, 4, 5), d_hidden = CoarseMatrix(rows, units, 6);
  CheckAgainstReference([&](CpuDevice& device) {
    auto hidden = d_hidden, scores = CoarseMatrix(rows, 4, 7);
    HostMatrix<int32_t> winners(rows, units);
    std::vector<Step> steps(rows);
    const StateLayer layer{reduced.view(), own.view(),    closed.view(), open_weights.view(),
                           kHalf,          hidden.view(), winners.view()};
    device.CloseStates(layer);
    device.RunWalks(walks, layer, upper.view().Rows(0, units), upper.view().row(units),
                    {classes, tokens.data(), steps.data(), scores.view()});
    auto d_reduced = reduced, d_own = own, d_closed = closed, d_open = open_weights;
    device.StatesBackward(layer, steps.data(), d_hidden.view(),
                          {d_reduced.view(), d_own.view(), d_closed.view(), d_open.view()});
    return Results{hidden.values, AsFloats(winners), scores.values, d_reduced.values,
                   d_own.values,  d_closed.values,   d_open.values};
  });
}

TEST_CASE("A transformer's tuned kernels are the reference's, to within rounding") {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    CpuDevice device(TunedKernelsFor(target), 2);
    for (const char* kernel : {"NormalizeSum", "NormalizeSumBackward", "Gelu", "GeluBackward",
                               "Attend", "AttendBackward"}) {
      const KernelResult result = CheckKernels(device, {.only = kernel}).at(0);
      INFO(hwy::TargetName(target) << ", " << kernel << ": " << result.failure);
      CHECK(result.passed());
    }
  }
}

TEST_CASE("Rounding to bf16 goes to the nearest, with ties to even") {
  const std::vector<std::pair<float, uint16_t>> pairs = {
      {1, 0x3f80},       {0x1.01p0f, 0x3f80}, {0x1.0101p0f, 0x3f81}, {-0x1.03p0f, 0xbf82},
      {FLT_MAX, 0x7f80}, {-INFINITY, 0xff80}, {NAN, 0x7fc0}};
  // Enough for whole vectors, and for single lanes after them.
  constexpr int kSize = 47;
  std::vector<float> values;
  std::vector<uint16_t> expected;
  for (int i = 0; i < kSize; ++i) {
    values.push_back(pairs[i % pairs.size()].first);
    expected.push_back(pairs[i % pairs.size()].second);
  }
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    std::vector<uint16_t> rounded(kSize);
    TunedKernelsFor(target).round_to_bf16({values.data(), 1, kSize}, {rounded.data(), 1, kSize});
    INFO(hwy::TargetName(target));
    CHECK(rounded == expected);
  }
}

}  // namespace
}  // namespace peertrain::trainer
