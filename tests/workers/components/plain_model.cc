#include "workers/components/plain_model.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>

#include "components/entity_recognizer.h"
#include "nn/cpu/cpu_device.h"
#include "nn/hash_embed.h"
#include "nn/transitions.h"

namespace peertrain::trainer {
namespace {

using Vector = std::vector<double>;

// Adds weights · x to y.
void AddProduct(const float* weights, const Vector& x, Vector& y) {
  for (double& sum : y) {
    for (const double value : x) sum += *weights++ * value;
  }
}

Vector Bias(const SpacyTensors& tensors, const std::string& layer) {
  const std::vector<float>& bias = tensors.at(layer + "/b").values;
  return {bias.begin(), bias.end()};
}

Vector Affine(const SpacyTensors& tensors, const std::string& layer, const Vector& x) {
  Vector y = Bias(tensors, layer);
  AddProduct(tensors.at(layer + "/W").values.data(), x, y);
  return y;
}

Vector Largest(const Vector& x, int64_t pieces) {
  Vector y;
  for (auto at = x.begin(); at != x.end(); at += pieces) {
    y.push_back(*std::max_element(at, at + pieces));
  }
  return y;
}

Vector Block(const SpacyTensors& tensors, const std::string& layer, const Vector& x) {
  const Vector h = Largest(Affine(tensors, layer, x), tensors.at(layer + "/W").shape[1]);
  const auto size = static_cast<double>(h.size());
  const double mean = std::accumulate(h.begin(), h.end(), 0.0) / size;
  double variance = 1e-8;
  for (const double value : h) variance += (value - mean) * (value - mean) / size;
  const std::vector<float>& gain = tensors.at(layer + ".norm/G").values;
  Vector y = Bias(tensors, layer + ".norm");
  for (size_t i = 0; i < y.size(); ++i) y[i] += gain[i] * (h[i] - mean) / std::sqrt(variance);
  return y;
}

Vector Embed(const PlainModel& model, WordId word) {
  CpuDevice device(ReferenceKernels(), 1);
  Model unused;
  const int width = model.spec.width;
  Vector all(model.words.attrs * width);
  for (int j = 0; j < model.words.attrs; ++j) {
    const HashEmbed hasher(device, unused, j, model.spec.rows[j], width, {});
    const std::vector<float>& table = model.tensors.at("embed." + std::to_string(j) + "/E").values;
    for (const uint32_t row : hasher.RowsOf(model.words.features[word * model.words.attrs + j])) {
      for (int i = 0; i < width; ++i) all[j * width + i] += table[row * width + i];
    }
  }
  return Block(model.tensors, "mix", all);
}

std::vector<Vector> Encode(const PlainModel& model, const Doc& doc) {
  const int window = model.spec.window_size;
  const int pad = window * model.spec.depth;
  const Vector zero(model.spec.width);
  std::vector<Vector> x(pad, zero);
  for (const WordId word : doc.words) x.push_back(Embed(model, word));
  x.insert(x.end(), pad, zero);

  const int rows = static_cast<int>(x.size());
  for (int layer = 0; layer < model.spec.depth; ++layer) {
    const std::vector<Vector> before = x;
    for (int t = 0; t < rows; ++t) {
      Vector around;
      for (int s = t - window; s <= t + window; ++s) {
        const Vector& row = s < 0 || s >= rows ? zero : before[s];
        around.insert(around.end(), row.begin(), row.end());
      }
      const Vector change = Block(model.tensors, "encode." + std::to_string(layer), around);
      for (size_t i = 0; i < change.size(); ++i) x[t][i] += change[i];
    }
  }
  return {x.begin() + pad, x.end() - pad};
}

Vector Score(const PlainModel& model, const std::vector<Vector>& reduced, State state, int token,
             Dropout dropout) {
  Vector z = Bias(model.tensors, "ner.lower");
  const float* weights = model.tensors.at("ner.lower/W").values.data();
  const float* pad = model.tensors.at("ner.lower/pad").values.data();
  for (const int feature : {token, state.start, state.open() ? token - 1 : -1}) {
    if (feature >= 0) {
      AddProduct(weights, reduced[feature], z);
    } else {
      AddProduct(pad, {1}, z);
    }
    weights += z.size() * model.spec.hidden_width;
    pad += z.size();
  }
  Vector hidden = Largest(z, model.spec.hidden_pieces);
  for (int i = 0; i < model.spec.hidden_width; ++i) hidden[i] *= dropout.Factor(token, i);
  return Affine(model.tensors, "ner.upper", hidden);
}

void AddLoss(const Vector& scores, const std::vector<int>& costs, bool entity_begins,
             PlainModel::Result& result) {
  const auto [smoothing, entity_margin] = EntityRecognizer::kObjective;
  const double margin = entity_begins ? entity_margin : 0;
  const int least = *std::min_element(costs.begin(), costs.end());
  double cheapest = 0, others = 0;
  for (size_t c = 0; c < scores.size(); ++c) {
    (costs[c] == least ? cheapest : others) += std::exp(scores[c]);
  }
  const double log_all = std::log(cheapest * std::exp(-margin) + others);
  result.objective -= (1 - double{smoothing}) * (std::log(cheapest) - margin - log_all);
  for (size_t c = 0; c < scores.size(); ++c) {
    const bool right = costs[c] == least;
    result.objective -= smoothing * (scores[c] - (right ? margin : 0) - log_all) / scores.size();
    const double d = std::exp(scores[c]) * (1 / (cheapest + others) - (right ? 1 / cheapest : 0));
    result.reported_loss += d * d;
  }
}

}  // namespace

PlainModel::Result PlainModel::Run(const Doc& doc, Dropout hidden_dropout, bool forced) const {
  std::vector<Vector> reduced = Encode(*this, doc);
  for (Vector& row : reduced) row = Affine(tensors, "ner.reduce", row);
  const int size = static_cast<int>(doc.words.size());
  std::vector<Token> tokens(size);
  for (int i = 0; i < size; ++i) {
    tokens[i] = {doc.gold[i], words.is_space[doc.words[i]] != 0, i + 1 < size};
  }

  Result result;
  State state;
  for (int i = 0; i < size; ++i) {
    const Vector scores = Score(*this, reduced, state, i, hidden_dropout);
    std::vector<int> costs(classes.size(), 9000);
    Tag best;
    double best_score = -HUGE_VAL;
    for (size_t c = 0; c < classes.size(); ++c) {
      if (!IsValid(classes[c], state, tokens[i])) continue;
      costs[c] = IsFree(classes[c], state, tokens.data(), i) ? 0 : 1;
      if (scores[c] > best_score) best = classes[c];
      best_score = std::max(best_score, scores[c]);
    }
    if (!forced || doc.gold[i].move != Move::kMissing) {
      AddLoss(scores, costs, !state.open() && BeginsEntity(doc.gold[i]), result);
    }
    if (best.move == Move::kUnit) result.entities.push_back({i, i + 1, best.label});
    if (best.move == Move::kLast) result.entities.push_back({state.start, i + 1, best.label});
    state = Advance(state, forced ? doc.gold[i] : best, i);
  }
  return result;
}

}  // namespace peertrain::trainer
