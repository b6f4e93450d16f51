#include "nn/cpu/thread_team.h"

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "base/flush_denormals.h"
#include "base/spin.h"

namespace peertrain::trainer {

// Each round has a seat for every thread. A helper takes its own seat, which keeps its rows in its
// cache, and the caller takes any that is still empty. So a helper whose core is busy holds nobody
// up, where OpenMP's barrier would wait for it at every kernel.
class ThreadTeam::Helpers {
 public:
  explicit Helpers(int seats) : seats_(seats) {
    for (int seat = 1; seat < seats; ++seat) threads_.emplace_back([this, seat] { Help(seat); });
  }

  ~Helpers() {
    closing_ = true;
    Announce();
    for (std::thread& thread : threads_) thread.join();
  }

  void Run(TaskRef work) {
    work_ = &work;
    unfinished_ = static_cast<int>(seats_.size());
    const uint64_t round = Announce();
    for (int seat = 0; seat < seats_.size(); ++seat) Take(seat, round);
    while (unfinished_ > 0) std::this_thread::yield();
  }

 private:
  struct alignas(64) Seat {
    std::atomic<uint64_t> last_round = 0;
  };

  uint64_t Announce() {
    const std::lock_guard lock(mutex_);
    announced_.notify_all();
    return ++round_;
  }

  void Take(int seat, uint64_t round) {
    uint64_t previous = round - 1;
    if (!seats_[seat].last_round.compare_exchange_strong(previous, round)) return;
    (*work_)(seat);
    --unfinished_;
  }

  void Help(int seat) {
    for (uint64_t seen = 0;;) {
      const auto has_news = [&] { return round_ != seen; };
      if (!SpinUntil(has_news)) {
        std::unique_lock lock(mutex_);
        announced_.wait(lock, has_news);
      }
      seen = round_;
      if (closing_) return;
      Take(seat, seen);
    }
  }

  std::vector<Seat> seats_;
  const TaskRef* work_ = nullptr;
  std::atomic<uint64_t> round_ = 0;
  std::atomic<int> unfinished_ = 0;
  std::atomic<bool> closing_ = false;
  std::mutex mutex_;
  std::condition_variable announced_;
  std::vector<std::thread> threads_;
};

ThreadTeam::ThreadTeam(int threads)
    : threads_(threads), helpers_(threads > 1 ? std::make_unique<Helpers>(threads) : nullptr) {}

ThreadTeam::~ThreadTeam() = default;

void ThreadTeam::Run(int64_t tasks, TaskRef task) const {
  const int seats = tasks > 1 ? threads_ : 1;
  const auto work = [&](int64_t seat) {
    const FlushDenormals flush;
    for (int64_t i = seat; i < tasks; i += seats) task(i);
  };
  if (seats == 1) return work(0);
  helpers_->Run(work);
}

}  // namespace peertrain::trainer
