// The entity recognizer's kernels.

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "checks/cases.h"
#include "checks/random_walks.h"

namespace peertrain::trainer {
namespace {

struct StateSizes {
  int rows, units, pieces, labels;
  Rows layout;

  int cols() const { return units * pieces; }
  int classes() const { return 4 * labels + 2; }
};

StateLayer MakeLayer(StateSizes s, Matrix own, Trial& t) {
  return {.tokens = t.Floats("tokens", s.rows, s.units),
          .own = own,
          .closed = t.Floats("closed", 2, s.cols()),
          .open_weights = t.Floats("open_weights", int64_t{2} * s.units, s.cols()),
          .dropout = t.EachElement(),
          .hidden = t.Floats("hidden", s.rows, s.units),
          .winners = t.Winners(s.rows, s.units, s.pieces)};
}

Transitions MakeTransitions(const RandomWalks& host, const std::vector<float>& scores, Trial& t) {
  return {.classes = t.PutList("classes", host.classes),
          .tokens = t.PutList("gold", host.tokens).data(),
          .steps = t.PutList("steps", host.steps).data(),
          .scores = t.Put("scores", scores, std::ssize(host.steps), std::ssize(host.classes))};
}

void RunCloseStates(StateSizes s, Trial& t) {
  t.device().CloseStates(MakeLayer(s, t.Floats("own", s.rows, s.cols()), t));
}

enum class Scores { kAny, kRareEntities, kNan };

// One wrong move changes all that follows, so only coarse values can be compared.
void RunWalks(StateSizes s, Scores kind, Trial& t) {
  RandomWalks host(s.rows, s.labels, t.random("walks"));
  // No step may stay as it was, not even where no walk comes.
  host.steps.assign(s.rows, {{0, 0}, {Move::kIn, 1}});
  std::vector<float> scores = t.Draw("scores", int64_t{s.rows} * s.classes());
  std::vector<float> bias = t.Draw("upper_bias", s.classes());
  for (int64_t row = 0; row < s.rows && kind == Scores::kRareEntities; ++row) {
    if (t.random("begins").Below(row, 16) != 0)
      std::fill_n(&scores[row * s.classes()], s.labels, -2);
  }
  if (kind == Scores::kNan) {
    scores.assign(scores.size(), NAN);
    bias.assign(bias.size(), NAN);
  }
  const StateLayer layer = MakeLayer(s, t.Floats("own", s.rows, s.cols()), t);
  const Transitions transitions = MakeTransitions(host, scores, t);
  const std::span<const Walk> walks = t.PutList("walks", host.walks);
  const Matrix upper = t.Floats("upper", s.units, s.classes());
  t.device().RunWalks(walks, layer, upper, t.PutList("upper_bias", bias).data(), transitions);
}

struct LossCall {
  const char* description;
  Objective objective;
  Write write;
  // Scores lie within ±spread of `offset`.
  float spread, offset;
  // Given to one score of a visited row, unless it is 0.
  float spoiler;
};

void RunLoss(StateSizes s, LossCall call, Trial& t) {
  const RandomWalks host(s.rows, s.labels, t.random("walks"));
  std::vector<float> scores = t.Draw("scores", int64_t{s.rows} * s.classes());
  for (float& score : scores) score = call.offset + call.spread * score;
  // Each probability has the error of an exponential, and of a sum over the classes.
  const double error = FLT_EPSILON * (16 + 2 * call.spread + s.classes());
  std::vector<double> errors(s.rows, error);
  for (int64_t row = 0; row < s.rows; ++row) {
    if (host.steps[row].taken.move != Move::kMissing) continue;
    scores[row * s.classes()] = NAN;
    errors[row] = 0;
  }
  if (call.spoiler != 0 && !host.walks.empty()) {
    const int64_t row = host.walks.back().begin;
    scores[(row + 1) * s.classes() - 2] = call.spoiler;
    errors[row] = INFINITY;
  }

  const Transitions transitions = MakeTransitions(host, scores, t);
  const std::vector<double> before = {call.write == Write::kAdd ? 0.75 : NAN};
  t.device().TransitionLoss(transitions, call.objective, call.write,
                            t.PutList("loss", before).data());
  t.Allow("scores", errors);
  t.Allow("loss", 2 * error * s.rows);
}

void RunStatesBackward(StateSizes s, bool in_place, Trial& t) {
  const RandomWalks host(s.rows, s.labels, t.random("walks"));
  const Matrix own = t.Floats("own", s.rows, s.cols());
  const StateLayer layer = MakeLayer(s, own, t);
  const StateGradients gradients{
      .tokens = t.Floats("d_tokens", s.rows, s.units),
      .own = in_place ? own : t.Blank("d_own", s.rows, s.cols()),
      .closed = t.Floats("d_closed", 2, s.cols()),
      .open_weights = t.Floats("d_open_weights", int64_t{2} * s.units, s.cols())};
  const Step* steps = t.PutList("steps", host.steps).data();
  t.device().StatesBackward(layer, steps, t.Floats("d_hidden", s.rows, s.units), gradients);

  // How many open states each token is a feature of.
  std::vector<int64_t> uses(s.rows);
  int64_t open = 0;
  for (int64_t row = 0; row < s.rows; ++row) {
    if (!host.steps[row].state.open()) continue;
    ++open;
    ++uses[host.steps[row].state.start];
    ++uses[row - 1];
  }
  const double largest = Trial::kDropoutScale;
  std::vector<double> errors(s.rows);
  for (int64_t row = 0; row < s.rows; ++row) {
    if (uses[row] > 0) errors[row] = t.ProductError(uses[row] * s.units, largest);
  }
  t.Allow("d_tokens", errors);
  t.Allow("d_closed", t.SumError(s.rows, largest));
  t.Allow("d_open_weights", t.ProductError(open, largest));
}

constexpr LossCall kUsualLoss{"", {.smoothing = 0.05f, .entity_margin = 1}, Write::kAdd, 4, 0, 0};
constexpr LossCall kRareLosses[] = {
    {", spaCy's objective", {}, Write::kOverwrite, 4, 0, 0},
    {", scores too large for exp", kUsualLoss.objective, Write::kOverwrite, 150, 500, 0},
    {", a NaN score", kUsualLoss.objective, Write::kAdd, 4, 0, NAN},
    {", a score of infinity", kUsualLoss.objective, Write::kOverwrite, 4, 0, INFINITY},
    {", a score of -infinity", kUsualLoss.objective, Write::kOverwrite, 4, 0, -INFINITY}};

std::string Describe(StateSizes s) {
  return Join(s.rows, " rows, ", s.units, " units of ", s.pieces, " pieces, ", s.classes(),
              " classes");
}

}  // namespace

void AddStateCases(bool large, std::vector<Case>& cases) {
  using enum Rows;
  using enum Values;
  const StateSizes middling{43, 37, 3, 9, kStrided};
  std::vector<StateSizes> sizes = {
      {0, 3, 2, 1, kPacked},   {1, 1, 1, 1, kPacked},     {30, 5, 2, 0, kStrided}, middling,
      {97, 64, 2, 2, kPacked}, {24, 131, 1, 18, kPacked}, {557, 3, 2, 1, kStrided}};
  if (large) {
    sizes.insert(
        sizes.end(),
        {{5003, 64, 2, 18, kPacked}, {97, 300, 2, 70, kPacked}, {kVeryManyRows, 8, 2, 2, kPacked}});
  }
  for (const StateSizes s : sizes) {
    const std::string shape = Describe(s);
    cases.push_back(
        {"CloseStates", shape, kCoarse, s.layout, [s](Trial& t) { RunCloseStates(s, t); }});
    cases.push_back(
        {"RunWalks", shape, kCoarse, s.layout, [s](Trial& t) { RunWalks(s, Scores::kAny, t); }});
    cases.push_back(
        {"TransitionLoss", shape, kFine, s.layout, [s](Trial& t) { RunLoss(s, kUsualLoss, t); }});
    const bool in_place = s.layout == kPacked;
    cases.push_back({"StatesBackward", shape + (in_place ? ", in place" : ""), kFine, s.layout,
                     [=](Trial& t) { RunStatesBackward(s, in_place, t); }});
  }

  cases.push_back({"RunWalks", Describe(middling) + ", NaN scores", kCoarse, kPacked,
                   [=](Trial& t) { RunWalks(middling, Scores::kNan, t); }});
  const StateSizes narrow{large ? 2 * kVeryManyRows : 1283, 2, 2, 1, kPacked};
  cases.push_back({"RunWalks", Describe(narrow) + ", rare entities", kCoarse, kPacked,
                   [=](Trial& t) { RunWalks(narrow, Scores::kRareEntities, t); }});
  for (const LossCall call : kRareLosses) {
    cases.push_back({"TransitionLoss", Describe(middling) + call.description, kFine, kPacked,
                     [=](Trial& t) { RunLoss(middling, call, t); }});
  }
  const StateSizes none = sizes.front();
  cases.push_back({"TransitionLoss", Describe(none) + kRareLosses[0].description, kFine, kPacked,
                   [=](Trial& t) { RunLoss(none, kRareLosses[0], t); }});
}

}  // namespace peertrain::trainer
