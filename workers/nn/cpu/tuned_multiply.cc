#include <oneapi/dnnl/dnnl.h>

#include <algorithm>

#include "base/check.h"
#include "nn/cpu/one_thread.h"
#include "nn/cpu/tuned_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nn/cpu/tuned_multiply.cc"
#include "hwy/foreach_target.h"
// These must follow foreach_target.h.
#include "hwy/highway.h"
#include "nn/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace peertrain::trainer::HWY_NAMESPACE {
namespace {

// A walk multiplies one row at a time, in less time than oneDNN takes to set up.
void MultiplyRow(const float* a, ConstMatrix b, Write write, float* c) {
  if (write == Write::kOverwrite) std::fill_n(c, b.cols, 0.0f);
  ForEachStrip(b.cols, [&](auto d, auto vectors, int64_t col) HWY_ATTR {
    Strip<decltype(d), decltype(vectors)::value> strip;
    for (int64_t k = 0; k < b.rows; ++k) strip.AddScaled(hn::Set(d, a[k]), b.row(k) + col);
    strip.AddTo(c + col);
  });
}

void Multiply(Product product, ConstMatrix a, ConstMatrix b, Write write, Matrix c) {
  if (product == Product::kAB && c.rows == 1) return MultiplyRow(a.data, b, write, c.data);

  const bool transpose_a = product == Product::kAtB;
  const OneThread one_thread;
  const dnnl_status_t status =
      dnnl_sgemm(transpose_a ? 'T' : 'N', product == Product::kABt ? 'T' : 'N', c.rows, c.cols,
                 transpose_a ? a.rows : a.cols, 1, a.data, a.stride, b.data, b.stride,
                 write == Write::kAdd ? 1 : 0, c.data, c.stride);
  PEERTRAIN_CHECK(status == dnnl_success);
}

void Install(CpuKernels& kernels) { kernels.multiply = Multiply; }

}  // namespace
}  // namespace peertrain::trainer::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace peertrain::trainer {

HWY_EXPORT(Install);
void UseTunedMultiply(CpuKernels& kernels) { HWY_DYNAMIC_DISPATCH(Install)(kernels); }

}  // namespace peertrain::trainer
#endif
