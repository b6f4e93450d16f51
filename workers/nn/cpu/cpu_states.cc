// CpuDevice's kernels for the entity recognizer.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "nn/cpu/cpu_device.h"
#include "nn/cpu/softmax.h"

namespace peertrain::trainer {
namespace {

// The first of the best valid classes. It is a valid one even if the scores are NaN.
Tag BestValid(const Transitions& transitions, State state, int32_t row) {
  const float* scores = transitions.scores.row(row);
  const Token token = transitions.tokens[row];
  int64_t best = -1;
  for (size_t c = 0; c < transitions.classes.size(); ++c) {
    if ((best < 0 || scores[c] > scores[best]) && IsValid(transitions.classes[c], state, token)) {
      best = static_cast<int64_t>(c);
    }
  }
  // Only a label that has B but no L can leave none.
  return best < 0 ? Tag{Move::kOut} : transitions.classes[best];
}

// Lists the valid classes that cost least, and returns their number.
int64_t FindCheapest(const Transitions& transitions, int32_t row, int32_t* cheapest) {
  const State state = transitions.steps[row].state;
  int64_t count = 0;
  bool any_free = false;
  for (size_t c = 0; c < transitions.classes.size(); ++c) {
    const Tag action = transitions.classes[c];
    if (!IsValid(action, state, transitions.tokens[row])) continue;
    const bool free = IsFree(action, state, transitions.tokens, row);
    if (free && !any_free) count = 0;
    any_free |= free;
    if (free == any_free) cheapest[count++] = static_cast<int32_t>(c);
  }
  return count;
}

// Turns one row's scores into their gradient, and returns the row's share of the loss.
double RowLoss(const Transitions& transitions, Objective objective, int32_t row, int32_t* cheapest,
               float* target) {
  const std::span<float> scores(transitions.scores.row(row), transitions.classes.size());
  if (transitions.steps[row].taken.move == Move::kMissing) {
    std::fill(scores.begin(), scores.end(), 0.0f);
    return 0;
  }
  const int64_t count = FindCheapest(transitions, row, cheapest);
  for (int64_t i = 0; i < count; ++i) target[i] = scores[cheapest[i]];
  Softmax({target, static_cast<size_t>(count)});
  Softmax(scores);
  float cheapest_share = 0;
  for (int64_t i = 0; i < count; ++i) {
    cheapest_share += scores[cheapest[i]];
    scores[cheapest[i]] -= target[i];
  }
  const float loss = std::inner_product(scores.begin(), scores.end(), scores.begin(), 0.0f);

  // The margin multiplies the cheapest classes' odds by `handicap`.
  const bool begins =
      !transitions.steps[row].state.open() && BeginsEntity(transitions.tokens[row].gold);
  const float handicap = begins ? std::exp(-objective.entity_margin) : 1;
  const float scale = 1 / (1 + (handicap - 1) * cheapest_share);
  const float even = objective.smoothing / static_cast<float>(scores.size());
  for (float& value : scores) value = value * scale - even;
  const float excess = handicap * cheapest_share * scale - (1 - objective.smoothing);
  for (int64_t i = 0; i < count; ++i) scores[cheapest[i]] = excess * target[i] - even;
  return loss;
}

}  // namespace

void CpuDevice::CloseStates(const StateLayer& layer) {
  team_.ForShares(layer.own.rows, kRowGrain, [&](int64_t first, int64_t count) {
    kernels_.pick_pieces(layer.own.Rows(first, count), layer.closed, layer.dropout.From(first),
                         layer.hidden.Rows(first, count), layer.winners.Rows(first, count));
  });
}

void CpuDevice::RunWalks(std::span<const Walk> walks, const StateLayer& layer, ConstMatrix upper,
                         const float* upper_bias, const Transitions& transitions) {
  std::fill_n(transitions.steps, layer.own.rows, Step{});
  const int64_t units = layer.tokens.cols;
  const Split split = team_.Share(static_cast<int64_t>(walks.size()), 1);
  const Matrix all_shares = per_thread_.Resize(2 * split.parts, layer.own.cols);

  team_.Run(split.parts, [&](int64_t part) {
    // What the open entity's first and last tokens add to a state.
    const Matrix shares = all_shares.Rows(2 * part, 2);
    const auto find_share = [&](int feature, int32_t row) {
      kernels_.multiply(Product::kAB, layer.tokens.Rows(row, 1),
                        layer.open_weights.Rows(feature * units, units), Write::kOverwrite,
                        shares.Rows(feature, 1));
    };
    const auto rescore = [&](int32_t row) {
      const Matrix hidden = layer.hidden.Rows(row, 1);
      const Matrix scores = transitions.scores.Rows(row, 1);
      kernels_.pick_pieces(layer.own.Rows(row, 1), shares, layer.dropout.From(row), hidden,
                           layer.winners.Rows(row, 1));
      std::copy_n(upper_bias, scores.cols, scores.data);
      kernels_.multiply(Product::kAB, hidden, upper, Write::kAdd, scores);
    };

    for (const Walk& walk : walks.subspan(split.first(part), split.count(part))) {
      State state = walk.state;
      for (int32_t row = walk.begin; row < walk.end; ++row) {
        if (state.open()) {
          if (row == walk.begin || row == state.start + 1) find_share(0, state.start);
          find_share(1, row - 1);
          rescore(row);
        }
        const Tag taken = BestValid(transitions, state, row);
        transitions.steps[row] = {state, taken};
        state = Advance(state, taken, row);
      }
    }
  });
}

void CpuDevice::TransitionLoss(const Transitions& transitions, Objective objective, Write write,
                               double* loss) {
  const Split split = team_.Share(transitions.scores.rows, kRowGrain);
  // The spare columns keep threads off each other's cache lines.
  const Indices cheapest = indices_.Resize(split.parts, transitions.scores.cols + kColumnGrain);
  const Matrix targets = per_thread_.Resize(split.parts, cheapest.cols);
  const auto row_loss = [&](int64_t part, int64_t row) {
    return RowLoss(transitions, objective, static_cast<int32_t>(row), cheapest.row(part),
                   targets.row(part));
  };
  SumLosses(split, row_loss, write, loss);
}

void CpuDevice::StatesBackward(const StateLayer& layer, const Step* steps, ConstMatrix d_hidden,
                               const StateGradients& gradients) {
  team_.ForShares(d_hidden.rows, kRowGrain, [&](int64_t first, int64_t count) {
    kernels_.pick_pieces_backward(layer.winners.Rows(first, count), layer.dropout.From(first),
                                  d_hidden.Rows(first, count), gradients.own.Rows(first, count));
  });
  ClosedStatesBackward(steps, gradients);
  OpenStatesBackward(layer, steps, gradients);
}

void CpuDevice::ClosedStatesBackward(const Step* steps, const StateGradients& gradients) {
  const Matrix sum = per_thread_.Resize(1, gradients.own.cols);
  team_.ForShares(sum.cols, kColumnGrain, [&](int64_t first, int64_t count) {
    const Matrix d_own = gradients.own.Cols(first, count);
    std::fill_n(sum.data + first, count, 0.0f);
    for (int64_t begin = 0, end = 0; begin < d_own.rows; begin = ++end) {
      while (end < d_own.rows && !steps[end].state.open()) ++end;
      kernels_.add_column_sums(d_own.Rows(begin, end - begin), sum.data + first);
    }
    for (const int feature : {0, 1}) {
      kernels_.add_column_sums(sum.Cols(first, count), gradients.closed.row(feature) + first);
    }
  });
}

// Few states are open, so they are first gathered into matrices of their own.
void CpuDevice::OpenStatesBackward(const StateLayer& layer, const Step* steps,
                                   const StateGradients& gradients) {
  // For each: the entity's first row, its last row so far, and the state's own.
  Indices rows = indices_.Resize(layer.own.rows, 3);
  rows.rows = 0;
  for (int32_t row = 0; row < layer.own.rows; ++row) {
    if (!steps[row].state.open()) continue;
    int32_t* entry = rows.row(rows.rows++);
    entry[0] = steps[row].state.start;
    entry[1] = row - 1;
    entry[2] = row;
  }

  const int64_t units = layer.tokens.cols;
  const Matrix d_open = open_gradients_.Resize(rows.rows, layer.own.cols);
  const Matrix features = open_tokens_.Resize(rows.rows, 2 * units);
  Gather(gradients.own, rows.Cols(2, 1), {}, d_open);
  for (const int feature : {0, 1}) {
    Gather(layer.tokens, rows.Cols(feature, 1), {}, features.Cols(feature * units, units));
  }
  Multiply(Product::kAtB, features, d_open, Write::kAdd, gradients.open_weights);

  const Matrix d_features = features;
  Multiply(Product::kABt, d_open, layer.open_weights, Write::kOverwrite, d_features);
  for (const int feature : {0, 1}) {
    GatherBackward(d_features.Cols(feature * units, units), {rows.Cols(feature, 1)}, {},
                   gradients.tokens);
  }
}

}  // namespace peertrain::trainer
