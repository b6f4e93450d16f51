#pragma once

#include <cstddef>

#if !defined(__x86_64__)
#include <ucontext.h>
#endif

namespace peertrain::emulator {

// A stack that can be left and resumed. Fibers are never destroyed.
class Fiber {
 public:
  // Stands for the host thread that switches away from it.
  Fiber() = default;
  // Will run `main`, which must not return.
  explicit Fiber(void (*main)());
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;

  // This must be the fiber that is running.
  void SwitchTo(Fiber& next);

  static bool IsOnAnyStack(const void* address);

 private:
#if defined(__x86_64__)
  void* stack_pointer_ = nullptr;
#else
  ucontext_t context_;
#endif
};

}  // namespace peertrain::emulator
