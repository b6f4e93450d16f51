// With -fsanitize=thread,bounds,alignment, g++ has a .cu file call these functions, one before each
// load and store. They take the place of the sanitizers' libraries, in each program or module.
#include <cstdint>

#include "cuda_emulator/device/abi.h"

namespace {

using peertrain::emulator::Access;

void Check(const void* address, size_t bytes, size_t alignment, Access access, const void* code) {
  // Many accesses are to a thread's own arguments and variables, just above this frame.
  const uintptr_t above = reinterpret_cast<uintptr_t>(address) -
                          reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  if (above >= 16384) CudaEmulatorCheckAccess(address, bytes, alignment, access, code);
}

}  // namespace

// The call itself, and not the instruction after it.
#define CALLER (static_cast<const char*>(__builtin_return_address(0)) - 1)

#define ACCESS_HOOKS(bytes)                                                                       \
  void __tsan_read##bytes(void* address) { Check(address, bytes, bytes, Access::kRead, CALLER); } \
  void __tsan_write##bytes(void* address) { Check(address, bytes, bytes, Access::kWrite, CALLER); }

// The file's host code gives up its atomics too, and must get them back unchanged.
#define UPDATE_HOOK(bits, name, builtin)                                                      \
  uint##bits##_t __tsan_atomic##bits##_##name(volatile void* at, uint##bits##_t value, int) { \
    return builtin(static_cast<volatile uint##bits##_t*>(at), value, __ATOMIC_SEQ_CST);       \
  }

#define COMPARE_HOOK(bits, name)                                                                  \
  bool __tsan_atomic##bits##_##name(volatile void* at, void* expected, uint##bits##_t value, int, \
                                    int) {                                                        \
    return __atomic_compare_exchange_n(static_cast<volatile uint##bits##_t*>(at),                 \
                                       static_cast<uint##bits##_t*>(expected), value, false,      \
                                       __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);                       \
  }

#define ATOMIC_HOOKS(bits)                                                                     \
  uint##bits##_t __tsan_atomic##bits##_load(const volatile void* at, int) {                    \
    return __atomic_load_n(static_cast<const volatile uint##bits##_t*>(at), __ATOMIC_SEQ_CST); \
  }                                                                                            \
  void __tsan_atomic##bits##_store(volatile void* at, uint##bits##_t value, int) {             \
    __atomic_store_n(static_cast<volatile uint##bits##_t*>(at), value, __ATOMIC_SEQ_CST);      \
  }                                                                                            \
  UPDATE_HOOK(bits, exchange, __atomic_exchange_n)                                             \
  UPDATE_HOOK(bits, fetch_add, __atomic_fetch_add)                                             \
  UPDATE_HOOK(bits, fetch_sub, __atomic_fetch_sub)                                             \
  COMPARE_HOOK(bits, compare_exchange_strong)                                                  \
  COMPARE_HOOK(bits, compare_exchange_weak)

extern "C" {

ACCESS_HOOKS(1)
ACCESS_HOOKS(2)
ACCESS_HOOKS(4)
ACCESS_HOOKS(8)

// g++ calls these for a struct of 16 bytes that needs an alignment of only 8.
void __tsan_read16(void* address) { Check(address, 16, 8, Access::kRead, CALLER); }
void __tsan_write16(void* address) { Check(address, 16, 8, Access::kWrite, CALLER); }

void __tsan_read_range(void* address, size_t bytes) {
  Check(address, bytes, 1, Access::kRead, CALLER);
}
void __tsan_write_range(void* address, size_t bytes) {
  Check(address, bytes, 1, Access::kWrite, CALLER);
}

void __ubsan_handle_out_of_bounds(void*, void*) {
  CudaEmulatorReport("out of bounds: an index lies outside its array", CALLER);
}
void __ubsan_handle_type_mismatch_v1(void*, void*) {
  CudaEmulatorReport("misaligned address: a pointer is not aligned as its type needs", CALLER);
}

ATOMIC_HOOKS(8)
ATOMIC_HOOKS(16)
ATOMIC_HOOKS(32)
ATOMIC_HOOKS(64)
void __tsan_atomic_thread_fence(int) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
void __tsan_init() {}
void __tsan_vptr_update(void*, void*) {}

}  // extern "C"
