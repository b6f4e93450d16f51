// Optimizers: alone on numbers that can be checked by hand, and in whole jobs against a serial
// reference that shares no arithmetic with the library.

#include <cmath>
#include <limits>
#include <set>

#include "lib/toy_training.h"
#include "optim/update_rule.h"
#include "support/test.h"

namespace peertrain::test {
namespace {

using Floats = std::vector<float>;

constexpr Param kDenseWeights{0}, kBias{1}, kFixedTable{2}, kTrainedTable{3};

std::vector<ParamSpec> Params() {
  return {{.key = {"dense", "W"}},
          {.key = {"dense", "b"}},
          {.key = {"embed", "fixed"}, .options = {.sparse = true, .frozen = true}},
          {.key = {"embed", "E"}, .options = {.sparse = true}}};
}

// One value that starts at 10, with its owner's state.
class Scalar {
 public:
  explicit Scalar(const Optimizer& optimizer, Param param = kDenseWeights)
      : rule_(optimizer),
        group_(rule_.GroupOf(param.index)),
        tensor_(param.index),
        state_(rule_.state_width(group_)) {}

  // Returns the new value. Update t begins with batch 10 · t.
  float Step(float gradient, double gradient_scale = 1) {
    ++steps_;
    const Addend addend{&gradient};
    const ChunkWork chunk{.size = 1,
                          .addends = {&addend, 1},
                          .state = state_.data(),
                          .values = &value_,
                          .average = rule_.average_decay() ? &average_ : nullptr,
                          .tensor = tensor_,
                          .start = 77};
    MakeCpuDevice()->Step(Unwrap(rule_.Plan(group_, steps_, 10 * steps_, gradient_scale)),
                          {&chunk, 1});
    return value_;
  }

  const Floats& state() const { return state_; }
  float average() const { return average_; }

 private:
  UpdateRule rule_;
  int group_;
  int tensor_;
  Floats state_;
  int64_t steps_ = 0;
  float value_ = 10;
  float average_ = 10;
};

// Subtracts the gradient, counts its steps in its first state, and notes what it was told.
class Recorder final : public CustomOptimizer {
 public:
  explicit Recorder(int width = 2, std::string name = "Recorder")
      : width_(width), name_(std::move(name)) {}

  std::string Describe() const override { return name_; }
  int state_width() const override { return width_; }
  void Step(const OptimizerSlice& slice) const override {
    slice.values[0] -= slice.gradient[0];
    slice.state[0][0] += 1;
    slice.state[1][0] = slice.gradient[0];
    told = {slice.param.index, slice.offset, slice.step, slice.batch, std::ssize(slice.state)};
  }

  mutable std::vector<int64_t> told;

 private:
  int width_;
  std::string name_;
};

template <typename... Args>
Optimizer Recording(Args... args) {
  return Custom(std::make_shared<Recorder>(args...));
}

TEST_CASE("SGD adds l2 to the mean gradient, and decays the weights after the step") {
  Scalar w(Sgd({.learn_rate = 0.5, .l2 = 0.2, .weight_decay = 1}));
  CHECK(w.Step(8, /*gradient_scale=*/0.25) == 4);  // (10 − 0.5 · (2 + 2)) · 0.5
  CHECK(w.state().empty());
}

TEST_CASE("Momentum remembers gradients, and Nesterov's looks ahead") {
  Scalar plain(Sgd({.learn_rate = 1, .momentum = 0.5}));
  CHECK(plain.Step(2) == 8);
  CHECK(plain.Step(4) == 3);  // m = 1 + 4
  CHECK(plain.state() == Floats{5});

  Scalar nesterov(Sgd({.learn_rate = 1, .momentum = 0.5, .nesterov = true}));
  CHECK(nesterov.Step(2) == 7);    // 2 + 1
  CHECK(nesterov.Step(4) == 0.5);  // 4 + 2.5
}

TEST_CASE("Adam moves by its rate under a steady gradient of any size") {
  const float gradient = GENERATE(-0.01f, 300.0f);
  Scalar w(Adam({.learn_rate = 2}));
  for (const int step : {1, 2, 3}) {
    CHECK(w.Step(gradient) == Approx(10 - std::copysign(2 * step, gradient)).epsilon(1e-4));
  }
}

TEST_CASE("Adagrad divides by the root of all squares so far") {
  Scalar w(Adagrad({.learn_rate = 5}));
  CHECK(w.Step(0) == 10);
  CHECK(w.Step(3) == 5);
  CHECK(w.Step(4) == Approx(1));  // 5 · 4 / 5
  CHECK(w.state() == Floats{25});
}

TEST_CASE("A custom optimizer gets the mean gradient, its state and its place") {
  const auto recorder = std::make_shared<Recorder>();
  Scalar b(Adam({.l2 = 1}).WithGroup({kBias}, Custom(recorder)), kBias);
  CHECK(b.Step(1) == 9);
  CHECK(b.Step(8, /*gradient_scale=*/0.5) == 5);
  CHECK(b.state() == Floats{2, 4});
  CHECK(recorder->told == std::vector<int64_t>{kBias.index, 77, 2, 20, 2});
}

TEST_CASE("Each group follows its own rule") {
  const Optimizer optimizer = Sgd({.learn_rate = 1})
                                  .WithGroup({kTrainedTable}, Adagrad({.learn_rate = 5}))
                                  .WithGroup({kBias}, Sgd({.learn_rate = 2}));
  CHECK(Scalar(optimizer, kDenseWeights).Step(3) == 7);
  CHECK(Scalar(optimizer, kTrainedTable).Step(3) == 5);
  CHECK(Scalar(optimizer, kBias).Step(3) == 4);
}

TEST_CASE("Averages follow closely at first, and then at their decay") {
  Scalar w(GENERATE(Sgd({.learn_rate = 1}), Recording()).WithAverages(0.2));
  REQUIRE(w.Step(11) == -1);
  CHECK(w.average() == Approx(1));  // d = 2 / 11
  REQUIRE(w.Step(-7) == 6);
  CHECK(w.average() == Approx(5));  // d = 0.2, not 3 / 12
}

TEST_CASE("Tensors are clipped by their groups' limits, and then the batch as a whole") {
  const Optimizer optimizer = Sgd({.clip_norm = 3})
                                  .WithGroup({kBias}, Recording())
                                  .WithGroup({kTrainedTable}, Adam({.clip_norm = 20}));
  // Norms of 6, 4, 0 and 12. After the first is halved, the batch's is 13.
  const std::vector<double> squares = {36, 16, 0, 144};
  CHECK(UpdateRule(optimizer).ClipFactors(squares) == Floats{0.5, 1, 1, 1});
  CHECK(UpdateRule(optimizer.WithBatchClip(13)).ClipFactors(squares) == Floats{0.5, 1, 1, 1});
  CHECK(UpdateRule(optimizer.WithBatchClip(6.5)).ClipFactors(squares) ==
        Floats{0.25, 0.5, 0.5, 0.5});
}

TEST_CASE("The mean is scaled down to its limit, and never up") {
  const UpdateRule rule(Sgd({}).WithMeanClip(2));
  CHECK(rule.MeanClipFactor(64) == 0.25);
  CHECK(rule.MeanClipFactor(1) == 1);
  CHECK(rule.MeanClipFactor(0) == 1);
}

TEST_CASE("An impossible rate is reported with its batch") {
  const UpdateRule rule(
      Sgd({.learn_rate = {"falling", [](int64_t batch) { return 5.0 - batch; }}}));
  REQUIRE_OK(rule.Plan(0, 1, 5, 1));
  CheckError(rule.Plan(0, 2, 7, 1), absl::StatusCode::kOutOfRange, "learn_rate at batch 7 is -2");
}

TEST_CASE("An optimizer that is out of range or contradicts the model is refused") {
  const double nan = std::nan("");
  const Optimizer sgd = Sgd({});
  const std::vector<std::pair<Optimizer, std::string>> refused = {
      {Sgd({.learn_rate = -1}), "the optimizer's learn_rate is -1"},
      {Sgd({.learn_rate = {"empty", nullptr}}), "learn_rate empty is not a number"},
      {Sgd({.learn_rate = Schedule::WarmupLinear(1, 50, 10)}), "WarmupLinear(1, 50, 10), which"},
      {Sgd({.learn_rate = Schedule::WarmupCosine(1, 0, 0)}), "total > 0"},
      {Sgd({.momentum = 1}), "momentum is 1; it must be at least 0 and below 1"},
      {Sgd({.nesterov = true}), "momentum is 0; it must be above 0 when nesterov is set"},
      {Sgd({.clip_norm = nan}), "clip_norm is nan"},
      {Adam({.beta1 = -0.5}), "beta1 is -0.5"},
      {Adam({.beta2 = 1}), "beta2 is 1"},
      {Adam({.epsilon = 0}), "epsilon is 0"},
      {Adam({.weight_decay = 1e39}), "weight_decay is 1e+39"},
      {Adagrad({.epsilon = std::numeric_limits<double>::infinity()}), "epsilon is inf"},
      {Adagrad({.l2 = -2}), "l2 is -2"},
      {Custom(nullptr), "custom rule is null"},
      {Recording(-1), "state_width is -1"},
      {Recording(17), "state_width is 17; it must be from 0 to 16"},
      {sgd.WithBatchClip(0), "batch clip is 0"},
      {sgd.WithMeanClip(nan), "mean clip is nan"},
      {sgd.WithAverages(1), "decay of averages is 1"},
      {sgd.WithAverages(), "embed/E is a sparse table that is trained"},
      {sgd.WithGroup({kBias}, Adam({.beta1 = 2})), "optimizer group 1's beta1 is 2"},
      {sgd.WithGroup({}, sgd), "group 1 has no parameters"},
      {sgd.WithGroup({Param{}}, sgd), "has parameter -1, but the model has 4"},
      {sgd.WithGroup({Param{4}}, sgd), "has parameter 4, but the model has 4"},
      {sgd.WithGroup({kFixedTable}, sgd), "embed/fixed is frozen, but is in optimizer group 1"},
      {sgd.WithGroup({kBias, kBias}, sgd), "dense/b is in optimizer group 1 twice"},
      {sgd.WithGroup({kBias}, sgd).WithGroup({kDenseWeights, kBias}, sgd),
       "dense/b is in both optimizer groups 1 and 2"},
      {sgd.WithGroup({kBias}, sgd.WithGroup({kDenseWeights}, sgd)),
       "group 1 was made with WithGroup"},
      {sgd.WithGroup({kBias}, sgd.WithBatchClip(1)), "made with WithBatchClip"},
      {sgd.WithGroup({kBias}, sgd.WithMeanClip(1)), "made with WithMeanClip"},
      {sgd.WithGroup({kBias}, sgd.WithAverages()), "made with WithAverages"}};
  const std::vector<ParamSpec> params = Params();
  for (const auto& [optimizer, text] : refused) {
    CheckBadInput(UpdateRule(optimizer).Validate(params, /*on_gpu=*/false), text);
  }

  const UpdateRule custom(sgd.WithGroup({kTrainedTable}, Recording(0)));
  REQUIRE_OK(custom.Validate(params, /*on_gpu=*/false));
  CheckBadInput(custom.Validate(params, /*on_gpu=*/true),
                "runs_on_gpu() is false for optimizer group 1's custom rule Recorder");
  // A sparse table that is frozen needs no average.
  REQUIRE_OK(UpdateRule(sgd.WithAverages()).Validate(std::span(params).first(3), /*on_gpu=*/true));
}

TEST_CASE("Optimizers that differ in any setting have different descriptions") {
  const Optimizer sgd = Sgd({});
  const std::vector<Optimizer> all = {sgd,
                                      Sgd({.learn_rate = 1}),
                                      Sgd({.momentum = 0.5}),
                                      Sgd({.momentum = 0.5, .nesterov = true}),
                                      Sgd({.clip_norm = 1}),
                                      Sgd({.l2 = 1}),
                                      Sgd({.weight_decay = 1}),
                                      Adam({}),
                                      Adam({.beta1 = 0}),
                                      Adam({.beta2 = 0}),
                                      Adam({.epsilon = 1}),
                                      Adam({.l2 = 1}),
                                      Adagrad({}),
                                      Adagrad({.epsilon = 1}),
                                      Adagrad({.l2 = 1}),
                                      Recording(),
                                      Recording(3),
                                      Recording(2, "Other"),
                                      sgd.WithGroup({kBias}, sgd),
                                      sgd.WithGroup({kTrainedTable}, sgd),
                                      sgd.WithGroup({kBias}, Adam({})),
                                      sgd.WithBatchClip(0.5),
                                      sgd.WithBatchClip(2),
                                      sgd.WithMeanClip(0.5),
                                      sgd.WithMeanClip(2),
                                      sgd.WithAverages(0.5),
                                      sgd.WithAverages()};
  std::set<std::string> seen;
  for (const Optimizer& optimizer : all) {
    const std::string description = UpdateRule(optimizer).Describe();
    CAPTURE(description);
    CHECK(seen.insert(description).second);
  }
}

// Large enough to be cut into chunks for every worker.
ToyJob LargeJob(bool row_transport = true) { return AwkwardJob(/*scale=*/150, row_transport); }

TEST_CASE("Updates on three workers match a serial reference") {
  const Settings settings =
      GENERATE(Settings{.adam = false}, Settings{.adam = false, .clip_norm = 50, .l2 = 0.2},
               Settings{}, Settings{.clip_norm = 50, .weight_decay = 0.3}, Settings{.l2 = 0.2});
  const ToyJob job = LargeJob();
  CheckAgainstSerialReference(Train(job, settings, 3)[0], job, settings);
}

TEST_CASE("Any number of workers gives the same bits, on every one of them") {
  const Settings settings{.clip_norm = 50, .weight_decay = 0.3};
  const Trained alone = Train(LargeJob(), settings, 1)[0];
  REQUIRE(alone.sha256.size() == 64);
  CHECK(Train(LargeJob(), {.clip_norm = 49}, 1)[0].sha256 != alone.sha256);
  for (const int workers : {2, 3, 4, 6}) {
    for (const Trained& trained : Train(LargeJob(), settings, workers)) {
      CAPTURE(workers);
      CHECK(trained.sha256 == alone.sha256);
      CHECK(trained.stats.loss == alone.stats.loss);
      CHECK(trained.own_batches >= kToyBatches / workers);
    }
  }
}

TEST_CASE("Row transport changes what travels, not what is learned") {
  CHECK(Train(LargeJob(true), {}, 2)[0].sha256 == Train(LargeJob(false), {}, 2)[0].sha256);
}

TEST_CASE("The cosine schedule warms up, halves midway and ends at zero") {
  const Schedule rate = Schedule::WarmupCosine(2, 10, 30);
  CHECK(rate(5) == 1);
  CHECK(rate(10) == 2);
  CHECK(rate(20) == Approx(1));
  CHECK(rate(99) == 0);
}

}  // namespace
}  // namespace peertrain::test
