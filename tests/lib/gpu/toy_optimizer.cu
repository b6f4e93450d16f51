#include "base/check.h"
#include "base/cuda/threads.cuh"
#include "lib/gpu/toy_optimizer.h"

namespace peertrain::test {
namespace {

struct Work {
  int64_t size;
  int64_t offset;
  float rate;
  const float* gradient;
  float* values;
  float* velocity;
  float* visits;
};

__host__ __device__ void StepAt(const Work& work, int64_t i) {
  work.velocity[i] = 0.5f * work.velocity[i] + work.gradient[i];
  work.visits[i] += 1;
  const auto boost = static_cast<float>(1 + (work.offset + i) % 3);
  work.values[i] -= work.rate * boost * work.velocity[i] / work.visits[i];
}

__global__ void StepKernel(Work work) {
  if (cuda::ThreadIndex() < work.size) StepAt(work, cuda::ThreadIndex());
}

class ToyOptimizer final : public CustomOptimizer {
 public:
  std::string Describe() const override { return "Toy"; }
  int state_width() const override { return 2; }
  bool runs_on_gpu() const override { return true; }

  void Step(const OptimizerSlice& slice) const override {
    const Work work{.size = std::ssize(slice.values),
                    .offset = slice.offset,
                    .rate = 0.01f * static_cast<float>(slice.step + slice.param.index),
                    .gradient = slice.gradient.data(),
                    .values = slice.values.data(),
                    .velocity = slice.state[0].data(),
                    .visits = slice.state[1].data()};
    if (slice.stream == nullptr) {
      for (int64_t i = 0; i < work.size; ++i) StepAt(work, i);
      return;
    }
    const cuda::Grid grid = cuda::ThreadForEach(work.size);
    PEERTRAIN_CHECK(cuda::Launch(StepKernel, grid, slice.stream, work) == cudaSuccess);
  }
};

}  // namespace

std::shared_ptr<const CustomOptimizer> MakeToyOptimizer() {
  return std::make_shared<ToyOptimizer>();
}

}  // namespace peertrain::test
