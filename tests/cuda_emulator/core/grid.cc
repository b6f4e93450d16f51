#include "cuda_emulator/core/grid.h"

#include <array>
#include <bit>
#include <random>
#include <vector>

#include "cuda_emulator/core/accesses.h"
#include "cuda_emulator/core/fault.h"
#include "cuda_emulator/core/fiber.h"
#include "cuda_emulator/core/settings.h"
#include "cuda_emulator/core/timeline.h"

peertrain::emulator::Place cuda_emulator_place;

namespace peertrain::emulator {
namespace {

struct Thread {
  uint3 index;
  int number = 0;
  Fiber* fiber = nullptr;
  // Its arguments to the warp function at which it waits, and then its result.
  WarpCall call = WarpCall::kSync;
  unsigned mask = 0;
  int source = 0;
  uint64_t value = 0;
  uint64_t result = 0;
};

uint3 Unflatten(uint64_t number, dim3 size) {
  return {static_cast<unsigned>(number % size.x), static_cast<unsigned>(number / size.x % size.y),
          static_cast<unsigned>(number / size.x / size.y)};
}

std::string Coordinates(uint3 index) {
  return Text("(", index.x, ", ", index.y, ", ", index.z, ")");
}

// A fiber runs one thread after another until one of them has to wait; only then is another needed.
// Woken threads come before new ones, so each warp gets as far ahead of the others as it can.
class Scheduler {
 public:
  void RunGrid(const BoundKernel& kernel, dim3 blocks, dim3 threads) {
    if (launches_++ == 0) random_.seed(settings().seed + static_cast<int>(settings().order) + 1);
    kernel_ = &kernel;
    ExpectAccesses(kernel.address);
    size_ = threads.x * threads.y * threads.z;
    for (int i = 0; i < size_; ++i) threads_[i] = {.index = Unflatten(i, threads), .number = i};
    cuda_emulator_place.grid_size = blocks;
    cuda_emulator_place.block_size = threads;

    const uint64_t count = uint64_t{blocks.x} * blocks.y * blocks.z;
    const uint64_t first = random_() % count;
    const uint64_t step = FlipCoin() ? 1 : count - 1;
    for (uint64_t i = 0, block = first; i < count; ++i, block = (block + step) % count) {
      cuda_emulator_place.block = Unflatten(block, blocks);
      RunBlock();
    }
  }

  void SyncThreads(int line) {
    if (at_barrier_ > 0 && line != barrier_line_) {
      Fault("divergent barrier: threads of one block wait at the __syncthreads of line ",
            barrier_line_, " and at that of line ", line);
    }
    barrier_line_ = line;
    if (++at_barrier_ == size_) {
      at_barrier_ = 0;
      timeline.PassBarrier();
      backwards_ = FlipCoin();
      for (int i = 0; i < size_; ++i) ready_.push_back(&threads_[backwards_ ? i : size_ - 1 - i]);
    }
    Leave(*running_->fiber);
  }

  uint64_t MeetWarp(WarpCall call, unsigned mask, uint64_t value, int source) {
    Thread& self = *running_;
    const int lane = self.number % kWarpLanes;
    if ((mask >> lane & 1) == 0) Fault("a warp function's mask leaves out the lane that calls it");
    if (call == WarpCall::kShuffle && (mask >> source & 1) == 0) {
      Fault("a shuffle reads lane ", source, ", which its mask leaves out");
    }
    self.call = call;
    self.mask = mask;
    self.source = source;
    self.value = value;
    unsigned& waiting = waiting_lanes_[self.number / kWarpLanes];
    waiting |= 1u << lane;
    if ((waiting & mask) == mask && Release(&self - lane, call, mask)) waiting &= ~mask;
    Leave(*self.fiber);
    return self.result;
  }

  std::string Describe() const {
    return Text("  in thread ", Coordinates(running_->index), " of block ",
                Coordinates(cuda_emulator_place.block), " of ", DescribeCode(kernel_->address),
                "\n");
  }

  [[noreturn]] void RunThreads() {
    Fiber& fiber = *starting_;
    while (true) {
      while (ready_.empty() && started_ < size_) {
        Thread& thread = threads_[starts_backwards_ ? size_ - 1 - started_ : started_];
        ++started_;
        thread.fiber = &fiber;
        Enter(thread);
        kernel_->run(kernel_->closure);
        ++ended_;
      }
      idle_.push_back(&fiber);
      Leave(fiber);
    }
  }

 private:
  bool FlipCoin() { return (random_() >> 8 & 1) != 0; }

  void RunBlock() {
    timeline.BeginBlock();
    started_ = ended_ = 0;
    starts_backwards_ = backwards_ = FlipCoin();
    Leave(host_);
  }

  void Enter(Thread& thread) {
    running_ = &thread;
    cuda_emulator_place.thread = thread.index;
    timeline.EnterThread(thread.number);
  }

  void Leave(Fiber& fiber) {
    if (!ready_.empty()) {
      Enter(*ready_.back());
      ready_.pop_back();
      fiber.SwitchTo(*running_->fiber);
    } else if (started_ < size_) {
      fiber.SwitchTo(IdleFiber());
    } else {
      if (ended_ < size_) ReportDeadlock();
      fiber.SwitchTo(host_);
    }
  }

  Fiber& IdleFiber();

  // False while some of the lanes wait at another call, which other lanes may yet complete.
  bool Release(Thread* lanes, WarpCall call, unsigned mask) {
    unsigned ballot = 0;
    for (unsigned rest = mask; rest != 0; rest &= rest - 1) {
      const int lane = std::countr_zero(rest);
      if (lanes[lane].call != call || lanes[lane].mask != mask) return false;
      ballot |= static_cast<unsigned>(lanes[lane].value & 1) << lane;
    }
    // CUDA does not promise that a shuffle or a vote puts accesses to memory in order.
    if (call == WarpCall::kSync) timeline.PassWarpBarrier(lanes->number / kWarpLanes);
    backwards_ = !backwards_;
    for (int i = 0; i < kWarpLanes; ++i) {
      const int lane = backwards_ ? i : kWarpLanes - 1 - i;
      if ((mask >> lane & 1) == 0) continue;
      lanes[lane].result = call == WarpCall::kBallot ? ballot : lanes[lanes[lane].source].value;
      ready_.push_back(&lanes[lane]);
    }
    return true;
  }

  [[noreturn]] void ReportDeadlock() const {
    for (size_t warp = 0; warp < waiting_lanes_.size(); ++warp) {
      if (waiting_lanes_[warp] == 0) continue;
      const Thread& first = threads_[warp * kWarpLanes + std::countr_zero(waiting_lanes_[warp])];
      constexpr const char* kNames[] = {"__syncwarp", "shuffle", "vote"};
      Fault("divergent warp: thread ", first.number, " waits at a ",
            kNames[static_cast<int>(first.call)], " for the lanes 0x", std::hex, first.mask,
            ", but some of them have left or wait elsewhere");
    }
    Fault("divergent barrier: ", at_barrier_, " threads wait at the __syncthreads of line ",
          barrier_line_, ", but the other ", ended_, " have left");
  }

  const BoundKernel* kernel_ = nullptr;
  uint64_t launches_ = 0;
  std::minstd_rand random_;

  std::array<Thread, kMostBlockThreads> threads_;
  int size_ = 0;
  int started_ = 0;
  int ended_ = 0;
  bool starts_backwards_ = false;
  bool backwards_ = false;
  Thread* running_ = nullptr;
  std::vector<Thread*> ready_;

  int at_barrier_ = 0;
  int barrier_line_ = 0;
  std::array<unsigned, kMostBlockThreads / kWarpLanes> waiting_lanes_{};

  Fiber host_;
  Fiber* starting_ = nullptr;
  std::vector<Fiber*> idle_;
};

Scheduler& scheduler = *new Scheduler;

Fiber& Scheduler::IdleFiber() {
  if (idle_.empty()) return *(starting_ = new Fiber([] { scheduler.RunThreads(); }));
  Fiber& fiber = *idle_.back();
  idle_.pop_back();
  return fiber;
}

}  // namespace

void RunGrid(const BoundKernel& kernel, dim3 blocks, dim3 threads) {
  scheduler.RunGrid(kernel, blocks, threads);
}

std::string DescribeRunningThread() {
  return Fiber::IsOnAnyStack(__builtin_frame_address(0)) ? scheduler.Describe() : "";
}

extern "C" void CudaEmulatorSyncThreads(int line) { scheduler.SyncThreads(line); }

extern "C" uint64_t CudaEmulatorMeetWarp(WarpCall call, unsigned mask, uint64_t value, int source) {
  return scheduler.MeetWarp(call, mask, value, source);
}

}  // namespace peertrain::emulator
