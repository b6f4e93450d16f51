// The oracle and the loss. A warp takes a row, and its lanes take the classes.

#include <cmath>

#include "base/cuda/threads.cuh"
#include "nn/cuda/cuda_device.h"
#include "nn/cuda/warp_rows.cuh"

namespace peertrain::trainer {
namespace {

using cuda::kAllLanes;
using cuda::kWarp;
using cuda::Lane;
using cuda::WarpSum;

// The valid classes that cost least at one row.
struct Oracle {
  const Tag* classes;
  const Token* tokens;
  State state;
  int32_t row;
  bool any_free;

  __device__ bool IsCheapest(int c) const {
    return IsValid(classes[c], state, tokens[row]) &&
           (!any_free || IsFree(classes[c], state, tokens, row));
  }
};

__global__ void RowLossKernel(const Tag* classes, const Token* tokens, const Step* steps,
                              float smoothing, float entity_margin, Matrix all_scores,
                              float* losses) {
  if (cuda::WarpIndex() >= all_scores.rows) return;
  const auto row = static_cast<int32_t>(cuda::WarpIndex());
  const auto count = static_cast<int>(all_scores.cols);
  float* scores = all_scores.row(row);
  const Step step = steps[row];
  if (step.taken.move == Move::kMissing) {
    for (int c = Lane(); c < count; c += kWarp) scores[c] = 0;
    if (Lane() == 0) losses[row] = 0;
    return;
  }

  Oracle oracle{classes, tokens, step.state, row, true};
  bool found = false;
  for (int c = Lane(); c < count; c += kWarp) found = found || oracle.IsCheapest(c);
  oracle.any_free = __ballot_sync(kAllLanes, found) != 0;

  float top = -INFINITY;
  float cheapest_top = -INFINITY;
  for (int c = Lane(); c < count; c += kWarp) {
    top = fmaxf(top, scores[c]);
    if (oracle.IsCheapest(c)) cheapest_top = fmaxf(cheapest_top, scores[c]);
  }
  top = WarpMax(top);
  cheapest_top = WarpMax(cheapest_top);

  float sum = 0;
  float cheapest_part = 0;
  float target_sum = 0;
  for (int c = Lane(); c < count; c += kWarp) {
    sum += Odds(scores[c], top);
    if (!oracle.IsCheapest(c)) continue;
    cheapest_part += Odds(scores[c], top);
    target_sum += Odds(scores[c], cheapest_top);
  }
  sum = WarpSum(sum);
  target_sum = WarpSum(target_sum);
  const float cheapest_share = WarpSum(cheapest_part) / sum;

  // The margin multiplies the cheapest classes' odds by `handicap`.
  const bool begins = !step.state.open() && BeginsEntity(tokens[row].gold);
  const float handicap = begins ? expf(-entity_margin) : 1;
  const float scale = 1 / (1 + (handicap - 1) * cheapest_share);
  const float excess = handicap * cheapest_share * scale - (1 - smoothing);
  float loss = 0;
  for (int c = Lane(); c < count; c += kWarp) {
    const bool cheapest = oracle.IsCheapest(c);
    const float predicted = Odds(scores[c], top) / sum;
    const float target = cheapest ? Odds(scores[c], cheapest_top) / target_sum : 0;
    loss = fmaf(predicted - target, predicted - target, loss);
    scores[c] = (cheapest ? excess * target : predicted * scale) - smoothing / count;
  }
  loss = WarpSum(loss);
  if (Lane() == 0) losses[row] = loss;
}

}  // namespace

void CudaDevice::TransitionLoss(const Transitions& transitions, Objective objective, Write write,
                                double* loss) {
  const int64_t rows = transitions.scores.rows;
  float* losses = products_.Resize(rows).data;
  commands_.Launch(RowLossKernel, cuda::WarpForEach(rows), transitions.classes.data(),
                   transitions.tokens, transitions.steps, objective.smoothing,
                   objective.entity_margin, transitions.scores, losses);
  SumLosses(losses, rows, write, loss);
}

}  // namespace peertrain::trainer
