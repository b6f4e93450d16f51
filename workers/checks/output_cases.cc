// Activations, losses and pooling.

#include <cmath>
#include <numbers>

#include "checks/cases.h"

namespace peertrain::trainer {
namespace {

struct OutputSizes {
  int rows, cols;
  Rows layout;
};

// For values up to 1 that come from a sum over a row, and from exp().
double ProbabilityError(OutputSizes s, const Trial& t) { return t.SumError(s.cols + 8, 1); }

// One that is added to starts from 3.
double* LossArgument(OutputSizes s, Write write, Trial& t) {
  double* loss = t.PutList<double>("loss", {write == Write::kAdd ? 3 : NAN}).data();
  t.Allow("loss", 4 * (s.rows + 1) * ProbabilityError(s, t) * std::sqrt(s.cols));
  return loss;
}

void RunActivate(OutputSizes s, Activation activation, Trial& t) {
  std::vector<float> values = t.Draw("x", int64_t{s.rows} * s.cols);
  for (float& value : values) value *= 32;  // Beyond kLargestExponent.
  t.device().Activate(activation, t.Put("x", values, s.rows, s.cols));
  t.Allow("x", ProbabilityError(s, t));
}

void RunActivateBackward(OutputSizes s, Activation activation, Trial& t) {
  const Matrix y = t.Floats("y", s.rows, s.cols);
  t.device().ActivateBackward(activation, y, t.Floats("gradient", s.rows, s.cols));
  t.Allow("gradient", ProbabilityError(s, t));
}

void RunBestClasses(OutputSizes s, Trial& t) {
  std::vector<float> values = t.Draw("scores", int64_t{s.rows} * s.cols);
  for (size_t i = 0; i < values.size(); i += 7) values[i] = NAN;
  const Matrix scores = t.Put("scores", values, s.rows, s.cols);
  t.device().BestClasses(scores, t.PutList("best", std::vector<int32_t>(s.rows, -1)).data());
}

void RunClassLoss(OutputSizes s, Write write, Trial& t) {
  std::vector<int32_t> classes(s.rows);
  for (int row = 0; row < s.rows; ++row) {
    classes[row] = row % 5 == 4 ? -1 : static_cast<int32_t>(t.random("classes").Below(row, s.cols));
  }
  const int32_t* on_device = t.PutList("classes", classes).data();
  const Matrix scores = t.Floats("scores", s.rows, s.cols);
  t.device().ClassLoss(on_device, 0.125f, scores, write, LossArgument(s, write, t));
  t.Allow("scores", ProbabilityError(s, t));
}

void RunTargetLoss(OutputSizes s, Distance distance, Write write, Trial& t) {
  std::vector<float> wanted = t.Draw("targets", int64_t{s.rows} * s.cols);
  std::vector<float> given = t.Draw("y", std::ssize(wanted));
  for (int64_t row = 0; row < s.rows; ++row) {
    // No vector is short, which would magnify the errors.
    wanted[row * s.cols] = row % 3 == 2 ? NAN : 1;
    given[row * s.cols] = -1;
  }
  const Matrix targets = t.Put("targets", wanted, s.rows, s.cols);
  const Matrix y = t.Put("y", given, s.rows, s.cols);
  t.device().TargetLoss(distance, targets, y, write, LossArgument(s, write, t));
  t.Allow("y", ProbabilityError(s, t));
}

enum class Weighting { kSum, kMean, kAttention };

// Groups of all sizes with gaps between them, and an empty one at either end.
Pooling DrawPooling(OutputSizes s, Weighting weighting, Trial& t) {
  std::vector<int32_t> ranges = {0, 0};
  for (int32_t begin = 0, size = 1; begin < s.rows; begin += size + size % 2, size *= 3) {
    ranges.insert(ranges.end(), {begin, std::min(begin + size, s.rows)});
  }
  ranges.insert(ranges.end(), {s.rows, s.rows});
  const int64_t groups = std::ssize(ranges) / 2;
  Pooling pooling{t.Put("ranges", ranges, groups, 2)};
  if (weighting == Weighting::kAttention) pooling.logits = t.Floats("logits", 1, s.rows).data;
  if (weighting == Weighting::kSum) return pooling;
  pooling.totals = t.PutList("totals", std::vector<float>(groups, 2)).data();
  return pooling;
}

void RunPool(OutputSizes s, Weighting weighting, Write write, Trial& t) {
  const Pooling pooling = DrawPooling(s, weighting, t);
  const int64_t groups = pooling.ranges.rows;
  const Matrix x = t.Floats("x", s.rows, s.cols);
  const Matrix y =
      write == Write::kAdd ? t.Floats("y", groups, s.cols) : t.Blank("y", groups, s.cols);
  t.device().Pool(pooling, x, write, y);
  t.Allow("y", t.SumError(s.rows + 8, 1));
  if (pooling.totals == nullptr) return;
  // The weights are all positive, so their sum grows faster than one of random signs.
  t.Allow("totals", t.SumError(s.rows + 8, std::numbers::e * std::sqrt(s.rows + 1)));
}

void RunPoolBackward(OutputSizes s, Weighting weighting, Trial& t) {
  const Pooling pooling = DrawPooling(s, weighting, t);
  const Matrix x = t.Floats("x", s.rows, s.cols);
  const Matrix y = t.Floats("y", pooling.ranges.rows, s.cols);
  const Matrix dy = t.Floats("dy", pooling.ranges.rows, s.cols);
  const Matrix dx = t.Floats("dx", s.rows, s.cols);
  t.device().PoolBackward(pooling, x, y, dy, dx, t.Floats("d_logits", 1, s.rows).data);
  t.Allow("dx", t.SumError(8, 2));
  t.Allow("d_logits", 4 * ProbabilityError(s, t));
}

}  // namespace

void AddOutputCases(bool large, std::vector<Case>& cases) {
  std::vector<OutputSizes> sizes = {{0, 3, Rows::kPacked},
                                    {1, 1, Rows::kPacked},
                                    {11, 77, Rows::kStrided},
                                    {70, 2, Rows::kPacked},
                                    {6, 256, Rows::kPacked}};
  if (large) sizes.insert(sizes.end(), {{5003, 96, Rows::kStrided}, {kVeryManyRows, 5, {}}});
  for (const OutputSizes s : sizes) {
    const auto add = [&](const char* kernel, const char* how,
                         const std::function<void(Trial&)>& run, Values values = Values::kFine) {
      cases.push_back({kernel, Join(s.rows, " rows of ", s.cols, how), values, s.layout, run});
    };
    const Write write = s.rows % 2 == 0 ? Write::kOverwrite : Write::kAdd;
    for (const Activation activation : {Activation::kSoftmax, Activation::kLogistic}) {
      const char* how = activation == Activation::kSoftmax ? ", softmax" : ", logistic";
      add("Activate", how, [=](Trial& t) { RunActivate(s, activation, t); });
      add("ActivateBackward", how, [=](Trial& t) { RunActivateBackward(s, activation, t); });
    }
    add(
        "BestClasses", "", [=](Trial& t) { RunBestClasses(s, t); }, Values::kCoarse);
    add("ClassLoss", "", [=](Trial& t) { RunClassLoss(s, write, t); });
    for (const Distance distance : {Distance::kSquared, Distance::kCosine}) {
      add("TargetLoss", distance == Distance::kCosine ? ", cosine" : ", squared",
          [=](Trial& t) { RunTargetLoss(s, distance, write, t); });
    }
    for (const Weighting weighting : {Weighting::kSum, Weighting::kMean, Weighting::kAttention}) {
      constexpr const char* kHow[] = {", sums", ", means", ", attention"};
      const char* how = kHow[static_cast<int>(weighting)];
      add("Pool", how, [=](Trial& t) { RunPool(s, weighting, write, t); });
      add("PoolBackward", how, [=](Trial& t) { RunPoolBackward(s, weighting, t); });
    }
  }
}

}  // namespace peertrain::trainer
