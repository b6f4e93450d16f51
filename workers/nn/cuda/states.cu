// The entity recognizer's states: their hidden layer, the walks, and their gradient.

#include <climits>
#include <cmath>

#include "nn/cuda/column_sums.cuh"
#include "nn/cuda/cuda_device.h"
#include "nn/cuda/warp_rows.cuh"

namespace peertrain::trainer {
namespace {

using cuda::kAllLanes;
using cuda::kWarp;
using cuda::Lane;

// Enough to fill any GPU. Each takes several walks when there are more.
constexpr int64_t kMostWalkers = 8192;

struct HiddenLayer {
  ConstMatrix own;
  Matrix hidden;
  Indices winners;

  // One row's hidden vector, by one warp, given what the two other features add.
  __device__ void Pick(int64_t row, const float* first, const float* last, Dropout dropout) const {
    const auto units = static_cast<int>(hidden.cols);
    for (int unit = Lane(); unit < units; unit += kWarp) {
      float largest = 0;
      int winner = 0;
      for (int piece = 0, col = unit; col < own.cols; ++piece, col += units) {
        const float value = own.row(row)[col] + (first[col] + last[col]);
        if (piece == 0 || value > largest) {
          largest = value;
          winner = piece;
        }
      }
      hidden.row(row)[unit] = largest * dropout.Factor(row, unit);
      winners.row(row)[unit] = winner;
    }
  }
};

struct Scored {
  const Tag* classes;
  const Token* tokens;
  Matrix scores;

  // The first of the best valid classes, for all lanes. A lane reads every kWarp-th score.
  __device__ Tag BestValid(State state, int64_t row) const {
    float top = -INFINITY;
    int best = INT_MAX;
    for (int c = Lane(); c < scores.cols; c += kWarp) {
      // NaN counts as the lowest score, so that all lanes agree.
      const float score = fmaxf(scores.row(row)[c], -INFINITY);
      if ((best == INT_MAX || score > top) && IsValid(classes[c], state, tokens[row])) {
        top = score;
        best = c;
      }
    }
    best = WarpBest(top, best);
    return best == INT_MAX ? Tag{Move::kOut} : classes[best];
  }
};

__global__ void CloseStatesKernel(HiddenLayer layer, ConstMatrix closed, const Dropout* dropout) {
  const int64_t row = cuda::WarpIndex();
  if (row < layer.own.rows) layer.Pick(row, closed.row(0), closed.row(1), *dropout);
}

__global__ void ChooseClosedKernel(Scored scored, Tag* choices, Step* steps) {
  const int64_t row = cuda::WarpIndex();
  if (row >= scored.scores.rows) return;
  const Tag best = scored.BestValid({}, row);
  if (Lane() != 0) return;
  choices[row] = best;
  steps[row] = {};
}

struct WalkValues {
  Dropout dropout;
  int64_t walks;
};

// What an open state is scored with.
struct OpenLayer {
  HiddenLayer layer;
  ConstMatrix as_first;  // [rows, pieces × units]: what a token adds as an entity's first
  ConstMatrix as_last;   // and as its last so far
  ConstMatrix upper;
  const float* upper_bias;

  __device__ void Score(int32_t row, State state, Dropout dropout, float* scores) const {
    layer.Pick(row, as_first.row(state.start), as_last.row(row - 1), dropout);
    __syncwarp();
    const float* hidden = layer.hidden.row(row);
    for (int c = Lane(); c < upper.cols; c += kWarp) {
      float score = upper_bias[c];
      for (int unit = 0; unit < upper.rows; ++unit) {
        score = fmaf(hidden[unit], upper.row(unit)[c], score);
      }
      scores[c] = score;
    }
  }
};

// A warp takes a walk. All its lanes hold the same row and state.
__global__ void WalkKernel(const Walk* walks, const WalkValues* values, OpenLayer open,
                           Scored scored, const Tag* closed_choices, Step* steps) {
  const int64_t walkers = int64_t{gridDim.x} * blockDim.x / kWarp;
  for (int64_t i = cuda::WarpIndex(); i < values->walks; i += walkers) {
    const Walk walk = walks[i];
    State state = walk.state;
    for (int32_t row = walk.begin; row < walk.end;) {
      if (state.open()) {
        open.Score(row, state, values->dropout, scored.scores.row(row));
        const Tag taken = scored.BestValid(state, row);
        if (Lane() == 0) steps[row] = {state, taken};
        state = Advance(state, taken, row++);
        continue;
      }
      // Closed states are passed a warp's width at a time, up to the first that begins an entity.
      const int32_t own = row + Lane();
      const Tag taken = own < walk.end ? closed_choices[own] : Tag{};
      const unsigned begins = __ballot_sync(kAllLanes, taken.move == Move::kBegin);
      const int passed = begins != 0 ? __ffs(static_cast<int>(begins)) : kWarp;
      if (Lane() < passed && own < walk.end) steps[own] = {State{}, taken};
      row += passed;
      if (begins != 0) state = Advance({}, closed_choices[row - 1], row - 1);
    }
  }
}

// Also finds, for each row, the last state whose entity began there. `reach` comes in as zeros.
__global__ void PiecesBackwardKernel(ConstIndices winners, const Dropout* held, const Step* steps,
                                     ConstMatrix d_hidden, Matrix d_own, int32_t* reach) {
  const int64_t row = cuda::WarpIndex();
  if (row >= d_own.rows) return;
  const Dropout dropout = *held;
  const auto units = static_cast<int>(d_hidden.cols);
  for (int unit = Lane(); unit < units; unit += kWarp) {
    const float kept = d_hidden.row(row)[unit] * dropout.Factor(row, unit);
    const int winner = winners.row(row)[unit];
    for (int piece = 0, col = unit; col < d_own.cols; ++piece, col += units) {
      d_own.row(row)[col] = piece == winner ? kept : 0;
    }
  }
  const State state = steps[row].state;
  if (Lane() == 0 && state.open()) atomicMax(reach + state.start, static_cast<int32_t>(row));
}

// The states of one entity need not be neighbours: a later walk may begin within it.
__global__ void OpenFeaturesBackwardKernel(const Step* steps, const int32_t* reach,
                                           ConstMatrix d_own, Matrix d_first, Matrix d_last) {
  const int64_t row = cuda::WarpIndex();
  if (row >= d_own.rows) return;
  const bool is_last = row + 1 < d_own.rows && steps[row + 1].state.open();
  for (int64_t col = Lane(); col < d_own.cols; col += kWarp) {
    float sum = 0;
    for (int64_t later = row + 1; later <= reach[row]; ++later) {
      if (steps[later].state.start == row) sum += d_own.row(later)[col];
    }
    d_first.row(row)[col] = sum;
    d_last.row(row)[col] = is_last ? d_own.row(row + 1)[col] : 0;
  }
}

struct ClosedRows {
  const Step* steps;
  ConstMatrix d_own;
  __device__ float operator()(RowShare rows, int64_t col) const {
    return rows.Sum([&](int64_t row) {
      const float value = d_own.row(row)[col];
      return steps[row].state.open() ? 0 : value;
    });
  }
};

struct AddToBothRows {
  Matrix sums;
  __device__ void operator()(int64_t, int64_t col, float sum) const {
    sums.row(0)[col] += sum;
    sums.row(1)[col] += sum;
  }
};

}  // namespace

void CudaDevice::CloseStates(const StateLayer& layer) {
  commands_.Launch(CloseStatesKernel, cuda::WarpForEach(layer.own.rows),
                   {layer.own, layer.hidden, layer.winners}, layer.closed,
                   commands_.Hold(layer.dropout));
}

// The host never learns which states are open, so all tokens' shares are found ahead.
void CudaDevice::RunWalks(std::span<const Walk> walks, const StateLayer& layer, ConstMatrix upper,
                          const float* upper_bias, const Transitions& transitions) {
  const int64_t rows = layer.own.rows;
  const int64_t units = layer.tokens.cols;
  const Matrix shares = products_.Resize(2 * rows, layer.own.cols);
  for (const int feature : {0, 1}) {
    Multiply(Product::kAB, layer.tokens, layer.open_weights.Rows(feature * units, units),
             Write::kOverwrite, shares.Rows(feature * rows, rows));
  }

  const Scored scored{transitions.classes.data(), transitions.tokens, transitions.scores};
  Tag* choices = choices_.Resize(rows).data;
  commands_.Launch(ChooseClosedKernel, cuda::WarpForEach(rows), scored, choices, transitions.steps);
  const OpenLayer open{{layer.own, layer.hidden, layer.winners},
                       shares.Rows(0, rows),
                       shares.Rows(rows, rows),
                       upper,
                       upper_bias};
  commands_.Launch(WalkKernel, cuda::WarpForEach(std::min(rows, kMostWalkers)), walks.data(),
                   commands_.Hold(WalkValues{layer.dropout, static_cast<int64_t>(walks.size())}),
                   open, scored, choices, transitions.steps);
}

void CudaDevice::StatesBackward(const StateLayer& layer, const Step* steps, ConstMatrix d_hidden,
                                const StateGradients& gradients) {
  const int64_t rows = d_hidden.rows;
  const int64_t units = layer.tokens.cols;
  const cuda::Grid grid = cuda::WarpForEach(rows);
  int32_t* reach = reach_.Resize(rows).data;
  Zero({reinterpret_cast<float*>(reach), 1, rows});
  commands_.Launch(PiecesBackwardKernel, grid, layer.winners, commands_.Hold(layer.dropout), steps,
                   d_hidden, gradients.own, reach);
  SumColumns(commands_, partial_sums_, ClosedRows{steps, gradients.own}, rows, gradients.own.cols,
             AddToBothRows{gradients.closed});

  const Matrix d_shares = products_.Resize(2 * rows, gradients.own.cols);
  commands_.Launch(OpenFeaturesBackwardKernel, grid, steps, reach, gradients.own,
                   d_shares.Rows(0, rows), d_shares.Rows(rows, rows));
  for (const int feature : {0, 1}) {
    const Matrix d_share = d_shares.Rows(feature * rows, rows);
    Multiply(Product::kAtB, layer.tokens, d_share, Write::kAdd,
             gradients.open_weights.Rows(feature * units, units));
    Multiply(Product::kABt, d_share, layer.open_weights.Rows(feature * units, units), Write::kAdd,
             gradients.tokens);
  }
}

}  // namespace peertrain::trainer
