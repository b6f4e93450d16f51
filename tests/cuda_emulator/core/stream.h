// Queues of work that has been asked for and not done. It runs on the host thread that waits for
// it, or earlier, as CUDA_EMULATOR_ORDER says.
#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "cuda_emulator/core/timeline.h"

namespace peertrain::emulator {

class Stream;

// The moment when a stream has done its first `count` pieces of work. The default is long past.
struct Point {
  Stream* stream = nullptr;
  uint64_t count = 0;
  // All that is done by then.
  std::shared_ptr<const VectorClock> done;

  bool reached() const;
  // Runs what it depends on, and nothing else.
  void Reach() const;
  // The same, and the host knows of it: whatever it asks for later comes after.
  void Await() const;
};

struct Work {
  const char* name = "";
  const void* kernel = nullptr;
  std::function<void()> run;
};

// How long the device has worked. It serves as its clock, which stands still while work is put off.
std::chrono::nanoseconds BusyTime(int device);

// Streams are never freed: destroying one does not cancel its work, and events outlive it.
class Stream {
 public:
  enum class Kind { kLegacy, kBlocking, kNonBlocking };

  static Stream& Create(int device, Kind kind);
  // The device's default stream, whose work takes turns with that of its blocking streams.
  static Stream& Legacy(int device);
  static void FinishDevice(int device);

  int device() const { return device_; }
  Kind kind() const { return kind_; }

  void Add(Work work, const Point& after = {});
  // After all that has been added.
  Point End();
  // Lets Create use it again, once the host has seen its work done.
  void Retire() { retired_ = true; }

 private:
  friend struct Point;

  struct Entry {
    Work work;
    std::vector<Point> after;
    std::shared_ptr<const VectorClock> done;
  };

  Stream(size_t number, int device, Kind kind) : number_(number), device_(device), kind_(kind) {}

  Point Last() { return {this, done_ + queue_.size(), last_done_}; }
  void RunNext();
  static void RunSomeAtRandom();

  const size_t number_;
  const int device_;
  const Kind kind_;
  bool retired_ = false;
  std::shared_ptr<const VectorClock> last_done_;
  uint64_t done_ = 0;
  std::deque<Entry> queue_;
};

}  // namespace peertrain::emulator
