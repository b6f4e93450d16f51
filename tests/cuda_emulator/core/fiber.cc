#include "cuda_emulator/core/fiber.h"

#include <sys/mman.h>

#include <cstdint>

#include "cuda_emulator/core/fault.h"

namespace peertrain::emulator {
namespace {

constexpr size_t kMostFibers = 1024;
constexpr size_t kStackBytes = 192 << 10;
constexpr size_t kSlotBytes = 256 << 10;  // The rest is a guard.

std::byte* stacks = nullptr;
size_t fibers = 0;

// The lowest address of a new stack.
std::byte* NewStack() {
  if (stacks == nullptr) {
    stacks = static_cast<std::byte*>(mmap(nullptr, kMostFibers * kSlotBytes, PROT_NONE,
                                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  }
  std::byte* stack = stacks + ++fibers * kSlotBytes - kStackBytes;
  if (fibers > kMostFibers || mprotect(stack, kStackBytes, PROT_READ | PROT_WRITE) != 0) {
    Fault("the host has no memory for a thread's stack");
  }
  return stack;
}

}  // namespace

bool Fiber::IsOnAnyStack(const void* address) {
  return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(stacks) <
         fibers * kSlotBytes;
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
  std::byte* top = NewStack() + kStackBytes - fibers % 64 * 448;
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
