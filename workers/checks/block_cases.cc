// Maxout with layer norm, forward and backward.

#include <cfloat>
#include <cmath>

#include "checks/cases.h"

namespace peertrain::trainer {
namespace {

enum class Memory {
  // With no residual.
  kApart,
  // The residual is the middle of each window.
  kResidual,
  // y is also that residual, and dx is dy.
  kInPlace,
};

struct BlockSizes {
  int rows, width, window, units, pieces;
  // Unless it is kApart, units must equal width.
  Memory memory;
  Rows layout;

  int inputs() const { return (2 * window + 1) * width; }
};

// The CPU's Winograd transform divides the weights by 3, and coarse ones must stay exact.
constexpr float kLargestWeight = 3;

BlockTensors<const float> MakeBlock(BlockSizes s, Trial& t) {
  const int outputs = s.units * s.pieces;
  std::vector<float> weights = t.Draw("weights", int64_t{outputs} * s.inputs());
  for (float& weight : weights) weight *= kLargestWeight;
  return {
      {t.Put("weights", weights, outputs, s.inputs()), t.Floats("bias", 1, outputs).data, s.pieces},
      {t.Floats("gain", 1, s.units).data, t.Floats("shift", 1, s.units).data}};
}

// With `window` more rows at either end.
Matrix MakePadded(const std::string& name, BlockSizes s, Trial& t) {
  const int64_t rows = s.rows + 2 * s.window;
  const Rows layout = s.window > 0 ? Rows::kPacked : s.layout;
  return t.Put(name, t.Draw(name, rows * s.width), rows, s.width, layout);
}

Matrix WindowsOf(Matrix padded, int window) { return window > 0 ? padded.Windows(window) : padded; }

// An error in the maxout's values is magnified by the row's scale, so this reads the scales back.
void AllowForwardErrors(BlockSizes s, Values values, const float* device_scales, Trial& t) {
  std::vector<float> scales(s.rows);
  t.device().Download(device_scales, scales.size() * sizeof(float), scales.data());
  const double largest_value = kLargestWeight * std::sqrt(s.inputs()) + 1;
  const double value_error =
      t.ProductError(s.inputs(), kLargestWeight) + 4 * FLT_EPSILON * largest_value;
  // A normalized value is seldom above 3, and the scale's own error grows with it.
  constexpr double kSpread = 4;

  std::vector<double> of_scales, of_normalized, of_y;
  for (const float scale : scales) {
    const double relative = value_error * scale + 8 * FLT_EPSILON;
    of_scales.push_back(relative * scale);
    of_normalized.push_back(relative * kSpread);
    of_y.push_back(relative * kSpread * Trial::kDropoutScale);
  }
  t.Allow("scales", of_scales);
  t.Allow("normalized", of_normalized);
  if (s.memory == Memory::kInPlace) {
    of_y.insert(of_y.begin(), s.window, 0);
    of_y.insert(of_y.end(), s.window, 0);
  }
  t.Allow(s.memory == Memory::kInPlace ? "x" : "y", of_y);
  // Either of two nearly equal pieces may win, and the values then hardly differ.
  if (values == Values::kFine) t.Allow("winners", INFINITY);
}

void RunForward(BlockSizes s, Values values, Trial& t) {
  const BlockTensors<const float> block = MakeBlock(s, t);
  const Matrix x = MakePadded("x", s, t);
  const BlockTrace trace{t.Winners(s.rows, s.units, s.pieces),
                         t.Blank("normalized", s.rows, s.units),
                         t.PutList("scales", std::vector<float>(s.rows, NAN)).data()};
  const Matrix residual = s.memory == Memory::kApart ? Matrix{} : x.Trim(s.window);
  const Matrix y = s.memory == Memory::kInPlace ? residual : t.Blank("y", s.rows, s.units);
  // Only prediction works in place, and it has no dropout.
  const Dropout dropout = s.memory == Memory::kInPlace ? Dropout{} : t.EachElement();
  t.device().MaxoutBlock(block, WindowsOf(x, s.window), residual, dropout, trace, y);
  AllowForwardErrors(s, values, trace.scales, t);
}

// The trace is made up, so that both devices have the same winners. Every factor of the pieces'
// gradient but dropout's is then within ±1.
void RunBackward(BlockSizes s, Trial& t) {
  const BlockTensors<const float> block = MakeBlock(s, t);
  const Matrix x = MakePadded("x", s, t);
  const BlockTrace trace{t.Winners(s.rows, s.units, s.pieces),
                         t.Floats("normalized", s.rows, s.units),
                         t.PutList("scales", t.Draw("scales", s.rows)).data()};
  const int outputs = s.units * s.pieces;
  const BlockTensors<float> d_block{
      {t.Floats("d_weights", outputs, s.inputs()), t.Floats("d_bias", 1, outputs).data, s.pieces},
      {t.Floats("d_gain", 1, s.units).data, t.Floats("d_shift", 1, s.units).data}};
  const Matrix dx = MakePadded("dx", s, t);
  const Matrix dy =
      s.memory == Memory::kInPlace ? dx.Trim(s.window) : t.Floats("dy", s.rows, s.units);
  t.device().MaxoutBlockBackward(block, WindowsOf(x, s.window), t.EachElement(), trace, dy, d_block,
                                 WindowsOf(dx, s.window));

  const double largest = Trial::kDropoutScale;
  t.Allow("d_weights", t.ProductError(s.rows, largest));
  t.Allow("dx", t.ProductError(int64_t{2 * s.window + 1} * s.units, kLargestWeight * largest));
  // A bias is a weight whose input is 1, so its terms may be rounded as operands are.
  t.Allow("d_bias", t.ProductError(s.rows, largest));
  t.Allow("d_gain", t.SumError(s.rows, largest));
  t.Allow("d_shift", t.SumError(s.rows, largest));
}

}  // namespace

void AddBlockCases(bool large, std::vector<Case>& cases) {
  using enum Memory;
  using enum Rows;
  std::vector<BlockSizes> sizes = {
      {0, 9, 1, 9, 2, kInPlace, kPacked},    {1, 3, 0, 1, 1, kApart, kPacked},
      {1, 9, 2, 9, 3, kInPlace, kPacked},    {2, 17, 1, 17, 3, kResidual, kStrided},
      {29, 45, 0, 33, 3, kApart, kStrided},  {19, 37, 2, 37, 1, kResidual, kPacked},
      {13, 96, 1, 96, 3, kInPlace, kPacked}, {11, 19, 0, 19, 2, kInPlace, kStrided},
      {5, 7, 1, 301, 2, kApart, kPacked},    {523, 11, 1, 11, 2, kInPlace, kStrided}};
  if (large) {
    sizes.insert(sizes.end(), {{1009, 96, 1, 96, 3, kResidual, kPacked},
                               {503, 192, 0, 96, 3, kApart, kPacked},
                               {kVeryManyRows, 16, 1, 16, 2, kInPlace, kPacked}});
  }
  for (const BlockSizes s : sizes) {
    const std::string shape =
        Join(s.rows, " rows of ", s.width, ", window ", s.window, ", ", s.units, " units of ",
             s.pieces, " pieces", s.memory == kInPlace ? ", in place" : "");
    for (const Values values : {Values::kCoarse, Values::kFine}) {
      cases.push_back(
          {"MaxoutBlock", shape, values, s.layout, [=](Trial& t) { RunForward(s, values, t); }});
    }
    cases.push_back({"MaxoutBlockBackward", shape, Values::kFine, s.layout,
                     [s](Trial& t) { RunBackward(s, t); }});
  }
}

}  // namespace peertrain::trainer
