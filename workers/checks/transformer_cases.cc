// A transformer's kernels that take rows one by one.

#include <cfloat>
#include <cmath>

#include "checks/cases.h"

namespace peertrain::trainer {
namespace {

struct RowSizes {
  int rows, cols;
  Rows layout;
};

Matrix Written(RowSizes s, Write write, Trial& t) {
  return write == Write::kAdd ? t.Floats("y", s.rows, s.cols) : t.Blank("y", s.rows, s.cols);
}

// Rows have up to three entries, or none, but the second has many. Columns repeat within a row.
void RunMultiplySparse(RowSizes s, Write write, Trial& t) {
  constexpr int kSources = 23;
  std::vector<int32_t> starts = {0};
  std::vector<double> errors;
  for (int row = 0; row < s.rows; ++row) {
    const int entries = row == 1 ? 41 : (row + 1) % 4;
    starts.push_back(starts.back() + entries);
    errors.push_back(t.SumError(entries, 1));
  }
  const Random random = t.random("columns");
  std::vector<int32_t> columns(starts.back());
  for (size_t i = 0; i < columns.size(); ++i) {
    columns[i] = static_cast<int32_t>(random.Below(i, kSources));
  }
  const SparseRows a{t.PutList("starts", starts).data(), t.PutList("columns", columns).data(),
                     t.PutList("values", t.Draw("values", starts.back())).data()};
  const Matrix x = t.Floats("x", kSources, s.cols);
  t.device().MultiplySparse(a, x, write, Written(s, write, t));
  t.Allow("y", errors);
}

void RunScale(RowSizes s, Write write, Trial& t) {
  const Matrix x = t.Floats("x", s.rows, s.cols);
  t.device().Scale(t.Draw("factor", 1)[0], x, write, Written(s, write, t));
}

// As at the end of the embeddings, and of each half of a layer.
enum class NormUse { kEmbeddings, kLayer, kBoth };

const char* Describe(NormUse use) {
  if (use == NormUse::kEmbeddings) return ", with no bias";
  return use == NormUse::kLayer ? "" : ", with both dropouts";
}

// It lacks `normalized` and `scales`.
SumNorm MakeSumNorm(RowSizes s, NormUse use, Trial& t) {
  const float* bias = use == NormUse::kEmbeddings ? nullptr : t.Floats("bias", 1, s.cols).data;
  return {.tensors = {bias, t.Floats("gain", 1, s.cols).data, t.Floats("shift", 1, s.cols).data},
          // BERT's, or one that is large enough to show.
          .epsilon = use == NormUse::kLayer ? 1e-12f : 0.01f,
          .before = use == NormUse::kEmbeddings ? Dropout{} : t.EachElement(),
          .after = use == NormUse::kLayer ? Dropout{} : t.EachElement().From(0, 12345)};
}

void RunNormalizeSum(RowSizes s, NormUse use, bool in_place, Trial& t) {
  SumNorm norm = MakeSumNorm(s, use, t);
  norm.normalized = t.Floats("normalized", s.rows, s.cols);
  norm.scales = t.PutList("scales", std::vector<float>(s.rows, NAN)).data();
  const Matrix residual = t.Floats("residual", s.rows, s.cols);
  t.device().NormalizeSum(norm, residual, in_place ? residual : t.Blank("y", s.rows, s.cols));

  // An error in the sum is magnified by the row's scale.
  std::vector<float> scales(s.rows);
  t.device().Download(norm.scales, scales.size() * sizeof(float), scales.data());
  constexpr double kLargestUnit = 4;
  std::vector<double> of_scales, of_normalized, of_y;
  for (const float scale : scales) {
    const double relative = t.SumError(1, Trial::kDropoutScale) * scale + 8 * FLT_EPSILON;
    of_scales.push_back(relative * scale);
    of_normalized.push_back(relative * kLargestUnit);
    of_y.push_back(relative * kLargestUnit * Trial::kDropoutScale);
  }
  t.Allow("scales", of_scales);
  t.Allow("normalized", of_normalized);
  t.Allow(in_place ? "residual" : "y", of_y);
}

// What forward leaves is made up, so that every factor but dropout's is within ±1.
void RunNormalizeSumBackward(RowSizes s, NormUse use, Trial& t) {
  SumNorm norm = MakeSumNorm(s, use, t);
  norm.normalized = t.Floats("normalized", s.rows, s.cols);
  norm.scales = t.PutList("scales", t.Draw("scales", s.rows)).data();
  const bool has_bias = norm.tensors.bias != nullptr;
  const SumNormTensors<float> d_tensors{has_bias ? t.Floats("d_bias", 1, s.cols).data : nullptr,
                                        t.Floats("d_gain", 1, s.cols).data,
                                        t.Floats("d_shift", 1, s.cols).data};
  const Matrix gradient = t.Floats("gradient", s.rows, s.cols);
  t.device().NormalizeSumBackward(norm, gradient, d_tensors, t.Blank("dx", s.rows, s.cols));

  const double largest = Trial::kDropoutScale;
  t.Allow("gradient", t.SumError(1, largest));
  t.Allow("dx", t.SumError(1, largest * largest));
  if (has_bias) t.Allow("d_bias", t.SumError(s.rows, largest * largest));
  t.Allow("d_gain", t.SumError(s.rows, largest));
  t.Allow("d_shift", t.SumError(s.rows, largest));
}

// Most values are where the curve bends. Every fourth row goes on to where exp(−z²/2) is 0.
double GeluReach(int64_t row) { return row % 4 == 3 ? 40 : 4; }

Matrix MakeGeluInputs(RowSizes s, Trial& t) {
  std::vector<float> values = t.Draw("x", int64_t{s.rows} * s.cols);
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] *= GeluReach(i / s.cols);
  return t.Put("x", values, s.rows, s.cols);
}

std::vector<double> GeluErrors(RowSizes s) {
  std::vector<double> errors(s.rows);
  for (int row = 0; row < s.rows; ++row) errors[row] = 4 * FLT_EPSILON * (GeluReach(row) + 1);
  return errors;
}

void RunGelu(RowSizes s, bool in_place, Trial& t) {
  const float* bias = t.Floats("bias", 1, s.cols).data;
  const Matrix x = MakeGeluInputs(s, t);
  t.device().Gelu(bias, x, in_place ? x : t.Blank("y", s.rows, s.cols));
  t.Allow(in_place ? "x" : "y", GeluErrors(s));
}

void RunGeluBackward(RowSizes s, Trial& t) {
  const float* bias = t.Floats("bias", 1, s.cols).data;
  const Matrix x = MakeGeluInputs(s, t);
  const Matrix gradient = t.Floats("gradient", s.rows, s.cols);
  t.device().GeluBackward(bias, x, gradient, t.Floats("d_bias", 1, s.cols).data);
  t.Allow("x", GeluErrors(s));
  t.Allow("gradient", t.SumError(1, 1));
  t.Allow("d_bias", t.SumError(s.rows + 1, 1));
}

void AddRowCases(RowSizes s, NormUse use, std::vector<Case>& cases) {
  const auto add = [&](const char* kernel, const std::string& how, const auto& run) {
    cases.push_back({kernel, Join(s.rows, " rows of ", s.cols, how), Values::kFine, s.layout, run});
  };
  for (const Write write : {Write::kOverwrite, Write::kAdd}) {
    const char* how = write == Write::kAdd ? ", added" : "";
    add("MultiplySparse", how, [=](Trial& t) { RunMultiplySparse(s, write, t); });
    add("Scale", how, [=](Trial& t) { RunScale(s, write, t); });
  }
  for (const bool in_place : {false, true}) {
    const char* how = in_place ? ", in place" : "";
    add("NormalizeSum", Join(Describe(use), how),
        [=](Trial& t) { RunNormalizeSum(s, use, in_place, t); });
    add("Gelu", how, [=](Trial& t) { RunGelu(s, in_place, t); });
  }
  add("NormalizeSumBackward", Describe(use), [=](Trial& t) { RunNormalizeSumBackward(s, use, t); });
  add("GeluBackward", "", [=](Trial& t) { RunGeluBackward(s, t); });
}

}  // namespace

void AddTransformerCases(bool large, std::vector<Case>& cases) {
  using enum NormUse;
  using enum Rows;
  AddRowCases({0, 5, kPacked}, kLayer, cases);
  AddRowCases({1, 1, kPacked}, kEmbeddings, cases);
  AddRowCases({5, 301, kStrided}, kLayer, cases);
  AddRowCases({9, 64, kPacked}, kEmbeddings, cases);
  AddRowCases({53, 37, kStrided}, kBoth, cases);
  AddRowCases({261, 7, kStrided}, kBoth, cases);
  if (!large) return;
  AddRowCases({503, 768, kPacked}, kLayer, cases);
  AddRowCases({kVeryManyRows, 5, kPacked}, kEmbeddings, cases);
}

}  // namespace peertrain::trainer
