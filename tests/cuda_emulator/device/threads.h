// CUDA's built-in variables, barriers, warp functions and atomics.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "cuda_emulator/device/abi.h"

// The emulator changes it, but no thread can see that happen. As a constant it is read unchecked.
extern "C" const peertrain::emulator::Place cuda_emulator_place;

static constexpr const uint3& threadIdx = cuda_emulator_place.thread;
static constexpr const uint3& blockIdx = cuda_emulator_place.block;
static constexpr const uint3& blockDim = cuda_emulator_place.block_size;
static constexpr const uint3& gridDim = cuda_emulator_place.grid_size;
inline constexpr int warpSize = 32;

namespace peertrain::emulator {

inline int LaneOfThread() {
  return static_cast<int>(((threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x) %
                          warpSize);
}

// As with CUDA's overloads, small integers come back as int.
template <typename T>
auto Shuffle(unsigned mask, T value, int source) {
  static_assert(std::is_arithmetic_v<T>);
  auto promoted = +value;
  uint64_t bits = 0;
  std::memcpy(&bits, &promoted, sizeof promoted);
  bits = CudaEmulatorMeetWarp(WarpCall::kShuffle, mask, bits, source);
  std::memcpy(&promoted, &bits, sizeof promoted);
  return promoted;
}

template <typename T, typename... Choices>
concept OneOf = (std::same_as<T, Choices> || ...);

// No floats: the order of their sum would change the result. CUDA has none for int64_t either.
template <typename T>
concept AtomicInteger = OneOf<T, int, unsigned, unsigned long long>;
template <typename T>
concept OrderedAtomicInteger = AtomicInteger<T> || std::same_as<T, long long>;

// Threads change only at barriers, so no other comes between the read and the write.
template <typename T, typename Change>
[[gnu::noinline]] T Atomically(T* address, Change change) {
  CudaEmulatorCheckAccess(address, sizeof(T), sizeof(T), Access::kAtomic,
                          __builtin_return_address(0));
  const T old = __atomic_load_n(address, __ATOMIC_RELAXED);
  __atomic_store_n(address, change(old), __ATOMIC_RELAXED);
  return old;
}

}  // namespace peertrain::emulator

inline void __syncthreads(int line = __builtin_LINE()) { CudaEmulatorSyncThreads(line); }

inline void __syncwarp(unsigned mask = 0xffffffff) {
  CudaEmulatorMeetWarp(peertrain::emulator::WarpCall::kSync, mask, 0, 0);
}

inline unsigned __ballot_sync(unsigned mask, int predicate) {
  return CudaEmulatorMeetWarp(peertrain::emulator::WarpCall::kBallot, mask, predicate != 0, 0);
}
inline int __any_sync(unsigned mask, int predicate) { return __ballot_sync(mask, predicate) != 0; }
inline int __all_sync(unsigned mask, int predicate) {
  return __ballot_sync(mask, predicate) == mask;
}

template <typename T>
auto __shfl_sync(unsigned mask, T value, int source, int width = warpSize) {
  const int lane = peertrain::emulator::LaneOfThread();
  return peertrain::emulator::Shuffle(mask, value, (lane & -width) | (source & (width - 1)));
}

template <typename T>
auto __shfl_xor_sync(unsigned mask, T value, int bits, int width = warpSize) {
  const int lane = peertrain::emulator::LaneOfThread();
  const int source = lane ^ (bits & (warpSize - 1));
  return peertrain::emulator::Shuffle(mask, value, source > (lane | (width - 1)) ? lane : source);
}

template <typename T>
auto __shfl_down_sync(unsigned mask, T value, unsigned distance, int width = warpSize) {
  const int lane = peertrain::emulator::LaneOfThread();
  const int source = lane + static_cast<int>(distance % warpSize);
  return peertrain::emulator::Shuffle(mask, value, source > (lane | (width - 1)) ? lane : source);
}

template <typename T>
auto __shfl_up_sync(unsigned mask, T value, unsigned distance, int width = warpSize) {
  const int lane = peertrain::emulator::LaneOfThread();
  const int source = lane - static_cast<int>(distance % warpSize);
  return peertrain::emulator::Shuffle(mask, value, source < (lane & -width) ? lane : source);
}

template <peertrain::emulator::AtomicInteger T>
T atomicAdd(T* address, std::type_identity_t<T> value) {
  return peertrain::emulator::Atomically(address, [=](T old) { return old + value; });
}

template <peertrain::emulator::AtomicInteger T>
T atomicOr(T* address, std::type_identity_t<T> value) {
  return peertrain::emulator::Atomically(address, [=](T old) { return old | value; });
}

template <peertrain::emulator::OrderedAtomicInteger T>
T atomicMax(T* address, std::type_identity_t<T> value) {
  return peertrain::emulator::Atomically(address, [=](T old) { return std::max(old, value); });
}

template <peertrain::emulator::OrderedAtomicInteger T>
T atomicMin(T* address, std::type_identity_t<T> value) {
  return peertrain::emulator::Atomically(address, [=](T old) { return std::min(old, value); });
}
