#include "cuda_emulator/core/fiber.h"

#include <sys/mman.h>

#include "cuda_emulator/core/fault.h"
#include "cuda_emulator/core/memory.h"

namespace peertrain::emulator {

std::byte* const Fiber::stacks_ = ReserveAddresses(kMostFibers * kSlotBytes);

std::byte* Fiber::NewStack() {
  std::byte* stack = stacks_ + ++count_ * kSlotBytes - kStackBytes;
  if (count_ > kMostFibers || mprotect(stack, kStackBytes, PROT_READ | PROT_WRITE) != 0) {
    Fault("the host has no memory for a thread's stack");
  }
  return stack;
}

#if defined(__x86_64__)

// swapcontext makes a system call, and a warp switches 32 times for each shuffle.
extern "C" void SwitchStacks(void** save, void* resume);
asm(R"(
  .pushsection .text
  .globl SwitchStacks
  .hidden SwitchStacks
  .type SwitchStacks, @function
SwitchStacks:
  .irp name, rbp, rbx, r12, r13, r14, r15
  push %\name
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp name, r15, r14, r13, r12, rbx, rbp
  pop %\name
  .endr
  ret
  .popsection
)");

Fiber::Fiber(void (*main)()) {
  // Stacks that all began at one offset in a page would compete for the same cache lines.
  std::byte* top = NewStack() + kStackBytes;
  top -= count_ % 64 * 448;
  // What SwitchStacks pops: six registers and `main`, which finds a return address of 0 above.
  void** frame = reinterpret_cast<void**>(top) - 8;
  frame[6] = reinterpret_cast<void*>(main);
  stack_pointer_ = frame;
}

void Fiber::SwitchTo(Fiber& next) {
  if (&next != this) SwitchStacks(&stack_pointer_, next.stack_pointer_);
}

#else

Fiber::Fiber(void (*main)()) {
  getcontext(&context_);
  context_.uc_stack.ss_sp = NewStack();
  context_.uc_stack.ss_size = kStackBytes;
  makecontext(&context_, main, 0);
}

void Fiber::SwitchTo(Fiber& next) {
  if (&next != this) swapcontext(&context_, &next.context_);
}

#endif

}  // namespace peertrain::emulator
