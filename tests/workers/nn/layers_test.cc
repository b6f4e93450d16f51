#include <limits>

#include "nn/cpu/cpu_device.h"
#include "nn/hash_embed.h"
#include "nn/linear.h"
#include "nn/lookups.h"
#include "nn/maxout_block.h"
#include "nn/transitions.h"
#include "nn/window_encoder.h"
#include "workers/nn/fixtures.h"

namespace peertrain::trainer {
namespace {

// The objectives are sums of tens of floats near 1, so rounding moves a slope by about
// 10 × 2⁻²³ / kStep, or 10⁻³.
constexpr float kStep = 1e-3f;
constexpr double kTolerance = 5e-3;

CpuKernels EachKernels() { return GENERATE(false, true) ? TunedKernels() : ReferenceKernels(); }

void CheckParams(TestParams& params, const std::function<double()>& objective) {
  params.CheckEachPushedOnceAndComplete();
  for (size_t i = 0; i < params.values.size(); ++i) {
    INFO("parameter " << i);
    CheckGradient(params.values[i], params.gradients[i], objective, kStep, kTolerance);
  }
}

TEST_CASE("A linear layer's gradients match finite differences") {
  CpuDevice device(EachKernels(), 1);
  Model model;
  const Linear layer(device, model, "linear", 5, 3, Constant(0));
  TestParams params(model);
  auto x = RandomMatrix(4, 5, 1), dx = RandomMatrix(4, 5, 2);
  auto y = RandomMatrix(4, 3, 3), dy = RandomMatrix(4, 3, 4);
  const auto objective = [&] {
    layer.Forward(params, x.view(), y.view());
    return Dot(y.view(), dy.view());
  };

  layer.Backward(params, x.view(), dy.view(), dx.view());
  CheckParams(params, objective);
  CheckGradient(x.values, dx.values, objective, kStep, kTolerance);
}

TEST_CASE("A hash embedding's gradient matches finite differences, with repeated rows") {
  CpuDevice device(EachKernels(), 1);
  Model model;
  HashEmbed layer(device, model, 0, 7, 5, {});
  TestParams params(model);
  HostMatrix<int32_t> rows(4, HashEmbed::kRowsPerFeature);
  auto next = rows.values.begin();
  for (const uint64_t feature : {3, 1, 4, 1}) {
    for (const uint32_t row : layer.RowsOf(feature)) *next++ = static_cast<int32_t>(row);
  }
  auto y = RandomMatrix(4, 5, 1), dy = RandomMatrix(4, 5, 2);
  const auto objective = [&] {
    layer.Forward(params, {rows.view()}, Dropout::WholeColumns(0.3f, Random(1)), y.view());
    return Dot(y.view(), dy.view());
  };

  objective();
  layer.Backward(params, dy.view());
  CheckParams(params, objective);
}

TEST_CASE("A hash embedding picks the rows that Thinc does") {
  CpuDevice device(ReferenceKernels(), 1);
  Model model;
  // From NumpyOps().hash(ids, seed) % 5000, with seeds 8 and 9.
  using Rows = std::array<uint32_t, 4>;
  CHECK(HashEmbed(device, model, 0, 5000, 1, {}).RowsOf(0) == Rows{0, 0, 0, 0});
  CHECK(HashEmbed(device, model, 1, 5000, 1, {}).RowsOf(0xfedcba9876543210) ==
        Rows{240, 1652, 1298, 4934});
}

TEST_CASE("Lookups are sorted by index and then by place, with the negative ones first") {
  HostLookups lookups{.indices = {2, -1, 0, 2, -5, 0}};
  lookups.Sort();
  CHECK(lookups.order == std::vector<int32_t>{1, 4, 2, 5, 0, 3});
  lookups.indices.clear();
  lookups.Sort();
  CHECK(lookups.order.empty());
}

TEST_CASE("A maxout block's gradients match finite differences") {
  CpuDevice device(EachKernels(), 1);
  Model model;
  const MaxoutBlock block(device, model, "block", 6, 5, GENERATE(1, 3));
  TestParams params(model);
  MaxoutBlock::Saved saved(device);
  auto x = RandomMatrix(4, 6, 1), y = RandomMatrix(4, 5, 2), dy = RandomMatrix(4, 5, 3);
  HostMatrix<float> dx(4, 6);
  const auto objective = [&] {
    block.Forward(params, x.view(), {}, Dropout::EachElement(0.3f, Random(1)), y.view(), saved);
    return Dot(y.view(), dy.view());
  };

  objective();
  block.Backward(params, saved, dy.view(), dx.view());
  CheckParams(params, objective);
  CheckGradient(x.values, dx.values, objective, kStep, kTolerance);
}

TEST_CASE("A window encoder's gradients match finite differences") {
  CpuDevice device(EachKernels(), 1);
  Model model;
  WindowEncoder encoder(device, model, 5, 2, GENERATE(0, 1, 2), 2);
  TestParams params(model);
  auto x = RandomMatrix(3 + 2 * encoder.margin(), 5, 1), dy = RandomMatrix(3, 5, 2);
  HostMatrix<float> gradient(x.rows, x.cols);
  std::copy(dy.values.begin(), dy.values.end(), gradient.view().row(encoder.margin()));
  const auto objective = [&] {
    return Dot(encoder.Forward(params, x.view(), 0.2f, Random(1)), dy.view());
  };

  objective();
  encoder.Backward(params, gradient.view());
  CheckParams(params, objective);
  CheckGradient(x.values, gradient.values, objective, kStep, kTolerance);
}

TEST_CASE("Dropout drops its share, with no tie between neighbours, and scales the rest") {
  constexpr int kRows = 1000, kCols = 100;
  const Dropout dropout = Dropout::EachElement(0.25f, Random(1));
  const Dropout columns = Dropout::WholeColumns(0.25f, Random(1));
  double sum = 0;
  int dropped = 0, with_right = 0, with_below = 0, unlike_first_row = 0;
  for (int row = 0; row < kRows; ++row) {
    for (int col = 0; col < kCols; ++col) {
      sum += dropout.Factor(row, col);
      unlike_first_row += columns.Factor(row, col) != columns.Factor(0, col);
      if (dropout.Factor(row, col) != 0) continue;
      ++dropped;
      with_right += dropout.Factor(row, col + 1) == 0;
      with_below += dropout.Factor(row + 1, col) == 0;
    }
  }
  // The margins are four standard deviations.
  CHECK(dropped == Approx(25000).margin(550));
  CHECK(sum == Approx(100000).margin(750));
  CHECK(with_right == Approx(6250).margin(400));
  CHECK(with_below == Approx(6250).margin(400));
  CHECK(unlike_first_row == 0);
}

TEST_CASE("Kernels flush denormals, and the caller keeps them") {
  CpuDevice device(TunedKernels(), GENERATE(1, 2));
  const volatile float tiny = std::numeric_limits<float>::denorm_min();
  std::vector<float> x(64, float{tiny}), sums(64);
  device.AddColumnSums({x.data(), 1, 64}, sums.data());
  CHECK(sums == std::vector<float>(64));
  CHECK(tiny + tiny > 0);
}

constexpr Tag kB{Move::kBegin, 0}, kI{Move::kIn, 0}, kL{Move::kLast, 0}, kU{Move::kUnit, 0};
constexpr Tag kO{Move::kOut}, kUnknown{};

// The letters of the actions that pass, among B, I, L and U of label 0, and O.
std::string Passing(const std::function<bool(Tag)>& passes) {
  std::string letters;
  for (const Tag action : {kB, kI, kL, kU, kO}) {
    if (passes(action)) letters += "?BILUO"[static_cast<int>(action.move)];
  }
  return letters;
}

TEST_CASE("Valid moves follow from the open entity, white space and the doc's end") {
  const auto valid = [](State state, Token token) {
    return Passing([&](Tag action) { return IsValid(action, state, token); });
  };
  CHECK(valid({}, {.continues = true}) == "BUO");
  CHECK(valid({}, {.continues = false}) == "UO");
  CHECK(valid({}, {.is_space = true, .continues = true}) == "O");
  CHECK(valid({0, 0}, {.is_space = true, .continues = true}) == "IL");
  CHECK(valid({0, 0}, {.continues = false}) == "L");
  CHECK(valid({0, 1}, {.continues = true}).empty());
  CHECK_FALSE(IsValid({Move::kUnit, kNoLabel}, {}, {}));
}

TEST_CASE("The oracle frees the moves that lose no further entity") {
  const auto free = [](State state, Tag first, Tag gold, Tag next) {
    const Token tokens[] = {{first, false, true}, {gold, false, true}, {next}};
    return Passing([&](Tag action) {
      return IsValid(action, state, tokens[1]) && IsFree(action, state, tokens, 1);
    });
  };
  SECTION("with no entity open") {
    CHECK(free({}, kO, kB, kL) == "B");
    CHECK(free({}, kO, kU, kO) == "U");
    CHECK(free({}, kO, {Move::kUnit, 1}, kO).empty());
    CHECK(free({}, kB, kI, kL) == "O");
    CHECK(free({}, kB, kL, kO) == "O");
    CHECK(free({}, kO, kO, kO) == "O");
    CHECK(free({}, kO, kUnknown, kO) == "BUO");
  }
  SECTION("in an entity that began rightly") {
    CHECK(free({0, 0}, kB, kI, kL) == "I");
    CHECK(free({0, 0}, kB, kL, kO) == "L");
    CHECK(free({0, 0}, kB, kUnknown, kO) == "IL");
  }
  SECTION("in one that began wrongly") {
    CHECK(free({0, 0}, {Move::kBegin, 1}, {Move::kIn, 1}, kL) == "IL");
    CHECK(free({0, 0}, kI, kL, kO) == "IL");
    CHECK(free({0, 0}, kI, kL, kU) == "L");
    CHECK(free({0, 0}, kO, kB, kL) == "IL");
    CHECK(free({0, 0}, kO, kO, kUnknown) == "IL");
    CHECK(free({0, 0}, kO, kO, kB) == "L");
    CHECK(free({0, 0}, kO, kU, kO) == "IL");
    CHECK(free({0, 0}, kO, kU, kUnknown) == "L");
  }
}

}  // namespace
}  // namespace peertrain::trainer
