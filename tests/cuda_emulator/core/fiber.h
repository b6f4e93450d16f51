#pragma once

#include <cstddef>
#include <cstdint>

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

  static bool IsOnAnyStack(const void* address) {
    return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(stacks_) <
           kMostFibers * kSlotBytes;
  }

 private:
  static constexpr size_t kMostFibers = 1024;
  static constexpr size_t kStackBytes = 192 << 10;
  static constexpr size_t kSlotBytes = 256 << 10;  // The rest is a guard.

  // Its lowest address.
  static std::byte* NewStack();

  static std::byte* const stacks_;
  static inline size_t count_ = 0;
#if defined(__x86_64__)
  void* stack_pointer_ = nullptr;
#else
  ucontext_t context_;
#endif
};

}  // namespace peertrain::emulator
