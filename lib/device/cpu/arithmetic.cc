#include "device/cpu/arithmetic.h"

#include <algorithm>

// Highway compiles what follows once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/arithmetic.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "device/cpu/for_each_vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace peertrain::cpu::HWY_NAMESPACE {

const char* InstructionSet() { return hwy::TargetName(HWY_TARGET); }

double SumOfSquares(const float* values, int64_t count) {
  const hn::ScalableTag<float> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  // Short runs in float, added in double, keep large tensors accurate.
  constexpr int64_t kRun = 4096;
  double total = 0;
  int64_t i = 0;
  while (i + 2 * lanes <= count) {
    auto even = hn::Zero(d);
    auto odd = hn::Zero(d);
    for (const int64_t end = std::min(count, i + kRun); i + 2 * lanes <= end; i += 2 * lanes) {
      const auto first = hn::LoadU(d, values + i);
      const auto second = hn::LoadU(d, values + i + lanes);
      even = hn::MulAdd(first, first, even);
      odd = hn::MulAdd(second, second, odd);
    }
    total += hn::GetLane(hn::SumOfLanes(d, hn::Add(even, odd)));
  }
  for (; i < count; ++i) total += values[i] * values[i];
  return total;
}

// Rounds after each term, so a sum that was stored on the way has the same bits.
template <typename D, typename V>
HWY_INLINE V AddTerm(D d, const Term& term, int64_t i, V total) {
  return hn::MulAdd(hn::Set(d, term.scale), hn::LoadU(d, term.values + i), total);
}

template <typename D>
HWY_INLINE auto SumAt(D d, const Sum& sum, int64_t i) {
  auto total = sum.earlier != nullptr ? hn::LoadU(d, sum.earlier + i) : hn::Zero(d);
  for (const Term& term : sum.terms) total = AddTerm(d, term, i, total);
  return total;
}

template <typename D, typename V>
HWY_INLINE void MoveAverageAt(D d, float gain, V w, float* average) {
  const auto old = hn::LoadU(d, average);
  hn::StoreU(hn::MulAdd(hn::Set(d, gain), hn::Sub(w, old), old), d, average);
}

void Evaluate(const Sum& sum, float scale, float* to) {
  ForEachVector(sum.count, [=](auto d, int64_t i) HWY_ATTR {
    hn::StoreU(hn::Mul(hn::Set(d, scale), SumAt(d, sum, i)), d, to + i);
  });
}

void MoveAverage(float gain, const float* values, int64_t count, float* average) {
  ForEachVector(count, [=](auto d, int64_t i) HWY_ATTR {
    MoveAverageAt(d, gain, hn::LoadU(d, values + i), average + i);
  });
}

// direction(tag, index, g) is the optimizer's own rule. Returns the new values.
template <typename D, typename V, typename Direction>
HWY_INLINE V StepAt(D d, StepScalars step, V sum, float* values, int64_t i, Direction direction) {
  const auto w = hn::LoadU(d, values + i);
  const auto g = hn::MulAdd(hn::Set(d, step.l2), w, hn::Mul(hn::Set(d, step.gradient_scale), sum));
  const auto moved = hn::NegMulAdd(hn::Set(d, step.rate), direction(d, i, g), w);
  const auto kept = hn::Mul(moved, hn::Set(d, step.keep));
  hn::StoreU(kept, d, values + i);
  return kept;
}

// One pass over all arrays.
template <typename Direction>
HWY_INLINE void StepAlong(const StepRule& rule, const Sum& sum, const Stepped& stepped,
                          Direction direction) {
  const StepScalars step = rule.common;
  const size_t terms = sum.terms.size();
  // The commonest updates get a loop without the other's branches, which halves its time.
  if (sum.earlier == nullptr && stepped.average == nullptr && (terms == 1 || terms == 2)) {
    const Term first = sum.terms.front();
    const Term last = sum.terms.back();
    return ForEachVector(sum.count, [=](auto d, int64_t i) HWY_ATTR {
      auto total = AddTerm(d, first, i, hn::Zero(d));
      if (terms == 2) total = AddTerm(d, last, i, total);
      StepAt(d, step, total, stepped.values, i, direction);
    });
  }
  const float gain = rule.average_gain;
  ForEachVector(sum.count, [=](auto d, int64_t i) HWY_ATTR {
    const auto w = StepAt(d, step, SumAt(d, sum, i), stepped.values, i, direction);
    if (sum.earlier != nullptr) hn::StoreU(hn::Zero(d), d, sum.earlier + i);
    if (stepped.average != nullptr) MoveAverageAt(d, gain, w, stepped.average + i);
  });
}

void StepSgd(const StepRule& rule, SgdScalars sgd, const Sum& sum, const Stepped& stepped) {
  if (sgd.momentum == 0) {
    return StepAlong(rule, sum, stepped, [](auto, int64_t, auto g) HWY_ATTR { return g; });
  }
  float* velocity = stepped.state;
  StepAlong(rule, sum, stepped, [=](auto d, int64_t i, auto g) HWY_ATTR {
    const auto m = hn::MulAdd(hn::Set(d, sgd.momentum), hn::LoadU(d, velocity + i), g);
    hn::StoreU(m, d, velocity + i);
    return sgd.nesterov ? hn::MulAdd(hn::Set(d, sgd.momentum), m, g) : m;
  });
}

void StepAdam(const StepRule& rule, AdamScalars adam, const Sum& sum, const Stepped& stepped) {
  float* mean = stepped.state;
  float* variance = stepped.state + stepped.state_stride;
  StepAlong(rule, sum, stepped, [=](auto d, int64_t i, auto g) HWY_ATTR {
    const auto m = hn::MulAdd(hn::Set(d, adam.beta1), hn::LoadU(d, mean + i),
                              hn::Mul(hn::Set(d, adam.gain1), g));
    const auto v = hn::MulAdd(hn::Set(d, adam.beta2), hn::LoadU(d, variance + i),
                              hn::Mul(hn::Set(d, adam.gain2), hn::Mul(g, g)));
    hn::StoreU(m, d, mean + i);
    hn::StoreU(v, d, variance + i);
    return hn::Div(m, hn::Add(hn::Sqrt(v), hn::Set(d, adam.epsilon)));
  });
}

void StepAdagrad(const StepRule& rule, AdagradScalars adagrad, const Sum& sum,
                 const Stepped& stepped) {
  float* squares = stepped.state;
  StepAlong(rule, sum, stepped, [=](auto d, int64_t i, auto g) HWY_ATTR {
    const auto v = hn::MulAdd(g, g, hn::LoadU(d, squares + i));
    hn::StoreU(v, d, squares + i);
    return hn::Div(g, hn::Add(hn::Sqrt(v), hn::Set(d, adagrad.epsilon)));
  });
}

void Step(const StepRule& rule, const Sum& sum, const Stepped& stepped) {
  if (const auto* sgd = std::get_if<SgdScalars>(&rule.kind)) {
    StepSgd(rule, *sgd, sum, stepped);
  } else if (const auto* adam = std::get_if<AdamScalars>(&rule.kind)) {
    StepAdam(rule, *adam, sum, stepped);
  } else {
    StepAdagrad(rule, std::get<AdagradScalars>(rule.kind), sum, stepped);
  }
}

}  // namespace peertrain::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace peertrain::cpu {

HWY_EXPORT(InstructionSet);
HWY_EXPORT(SumOfSquares);
HWY_EXPORT(Evaluate);
HWY_EXPORT(Step);
HWY_EXPORT(MoveAverage);

const char* InstructionSet() { return HWY_DYNAMIC_DISPATCH(InstructionSet)(); }

double SumOfSquares(const float* values, int64_t count) {
  return HWY_DYNAMIC_DISPATCH(SumOfSquares)(values, count);
}

void Evaluate(const Sum& sum, float scale, float* to) {
  HWY_DYNAMIC_DISPATCH(Evaluate)(sum, scale, to);
}

void Step(const StepRule& rule, const Sum& sum, const Stepped& stepped) {
  HWY_DYNAMIC_DISPATCH(Step)(rule, sum, stepped);
}

void MoveAverage(float gain, const float* values, int64_t count, float* average) {
  HWY_DYNAMIC_DISPATCH(MoveAverage)(gain, values, count, average);
}

}  // namespace peertrain::cpu
#endif
