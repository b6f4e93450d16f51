#include "nn/cpu/thread_team.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace peertrain::trainer {
namespace {

#if defined(__x86_64__)
constexpr uint64_t kFlushBits = 0x8040;  // MXCSR's FTZ and DAZ
uint64_t FloatMode() { return _mm_getcsr(); }
void SetFloatMode(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
constexpr uint64_t kFlushBits = 1 << 24;  // FPCR's FZ
uint64_t FloatMode() {
  uint64_t mode;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void SetFloatMode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
constexpr uint64_t kFlushBits = 0;
uint64_t FloatMode() { return 0; }
void SetFloatMode(uint64_t) {}
#endif

// A well-trained model's gradients are full of denormals, on which some CPUs crawl.
class FlushDenormals {
 public:
  FlushDenormals() { SetFloatMode(before_ | kFlushBits); }
  ~FlushDenormals() { SetFloatMode(before_); }

 private:
  uint64_t before_ = FloatMode();
};

}  // namespace

void ThreadTeam::Run(int64_t tasks, absl::FunctionRef<void(int64_t)> task) const {
  if (threads_ == 1 || tasks <= 1) {
    const FlushDenormals flush;
    for (int64_t i = 0; i < tasks; ++i) task(i);
    return;
  }
  // Always the whole team: OpenMP ends and restarts threads when the size changes.
#pragma omp parallel num_threads(threads_)
  {
    const FlushDenormals flush;
#pragma omp for schedule(static) nowait
    for (int64_t i = 0; i < tasks; ++i) task(i);
  }
}

}  // namespace peertrain::trainer
