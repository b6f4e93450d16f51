// Products of bf16 operands, by oneDNN's matmul.

#include <map>
#include <oneapi/dnnl/dnnl.hpp>
#include <utility>

#include "base/instructions.h"
#include "nn/cpu/one_thread.h"
#include "nn/cpu/tuned_kernels.h"

namespace peertrain::trainer {
namespace {

using dnnl::memory;

memory::desc Describe(memory::data_type type, int64_t rows, int64_t cols, int64_t stride,
                      bool transposed) {
  if (transposed) return {{cols, rows}, type, memory::dims{1, stride}};
  return {{rows, cols}, type, memory::dims{stride, 1}};
}

// One for each thread. Sizes are left open, or each number of rows would get code of its own.
class Bf16Products {
 public:
  // Throws where the CPU has no bf16.
  const dnnl::matmul& For(Product product, Write write) {
    dnnl::matmul& known = matmuls_[{product, write}];
    if (known) return known;
    const auto any = [](memory::data_type type, bool transposed) {
      return Describe(type, DNNL_RUNTIME_DIM_VAL, DNNL_RUNTIME_DIM_VAL, DNNL_RUNTIME_DIM_VAL,
                      transposed);
    };
    const memory::desc a = any(memory::data_type::bf16, product == Product::kAtB);
    const memory::desc b = any(memory::data_type::bf16, product == Product::kABt);
    const memory::desc c = any(memory::data_type::f32, false);
    dnnl::post_ops then;
    if (write == Write::kAdd) then.append_sum();
    dnnl::primitive_attr attributes;
    attributes.set_post_ops(then);
#if DNNL_VERSION_MAJOR < 3
    return known = dnnl::matmul({dnnl::matmul::desc(a, b, c), attributes, engine_});
#else
    return known = dnnl::matmul({engine_, a, b, c, attributes});
#endif
  }

  void Run(Product product, ConstBf16Matrix a, ConstBf16Matrix b, Write write, Matrix c) {
    const auto operand = [&](ConstBf16Matrix x, bool transposed) {
      return memory(Describe(memory::data_type::bf16, x.rows, x.cols, x.stride, transposed),
                    engine_, const_cast<uint16_t*>(x.data));
    };
    const memory result(Describe(memory::data_type::f32, c.rows, c.cols, c.stride, false), engine_,
                        c.data);
    For(product, write)
        .execute(stream_, {{DNNL_ARG_SRC, operand(a, product == Product::kAtB)},
                           {DNNL_ARG_WEIGHTS, operand(b, product == Product::kABt)},
                           {DNNL_ARG_DST, result}});
    stream_.wait();
  }

 private:
  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream_{engine_};
  std::map<std::pair<Product, Write>, dnnl::matmul> matmuls_;
};

void MultiplyBf16(Product product, ConstBf16Matrix a, ConstBf16Matrix b, Write write, Matrix c) {
  const OneThread one_thread;
  thread_local Bf16Products products;
  products.Run(product, a, b, write, c);
}

}  // namespace

void UseTunedBf16(CpuKernels& kernels) { kernels.multiply_bf16 = MultiplyBf16; }

bool CpuMultipliesBf16() {
#ifdef __x86_64__
  // With other AVX-512, oneDNN would emulate them, at a third of the speed of fp32.
  if (__builtin_cpu_supports("avx512bf16") == 0 || Avx512IsOff()) return false;
#endif
  const OneThread one_thread;
  try {
    Bf16Products().For(Product::kAB, Write::kAdd);
    return true;
  } catch (const dnnl::error&) {
    return false;
  }
}

}  // namespace peertrain::trainer
