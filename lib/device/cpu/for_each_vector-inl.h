// Highway includes this once for each instruction set, so it has no ordinary guard.
#if defined(PEERTRAIN_FOR_EACH_VECTOR) == defined(HWY_TARGET_TOGGLE)
#ifdef PEERTRAIN_FOR_EACH_VECTOR
#undef PEERTRAIN_FOR_EACH_VECTOR
#else
#define PEERTRAIN_FOR_EACH_VECTOR
#endif

#include <hwy/highway.h>

#include <cstdint>

HWY_BEFORE_NAMESPACE();
namespace peertrain::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Calls body(tag, index) on whole vectors, then on single lanes. Both run the same operations, so
// an element's bits do not depend on where the range ends.
template <typename Body>
HWY_INLINE void ForEachVector(int64_t count, const Body& body) {
  const hn::ScalableTag<float> whole;
  const auto lanes = static_cast<int64_t>(hn::Lanes(whole));
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) body(whole, i);
  for (; i < count; ++i) body(hn::CappedTag<float, 1>(), i);
}

}  // namespace peertrain::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
