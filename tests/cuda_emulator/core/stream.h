// Queues of work that has been asked for and not done. It runs on the host thread that waits for
// it, or earlier, as CUDA_EMULATOR_ORDER says.
#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

namespace peertrain::emulator {

class Stream;

// The moment when a stream has done its first `count` pieces of work. The default is long past.
struct Point {
  Stream* stream = nullptr;
  uint64_t count = 0;

  bool reached() const;
  // Runs what it depends on, and nothing else.
  void Reach() const;
};

struct Work {
  const char* name = "";
  // Kernel that it runs, if any.
  const void* code = nullptr;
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

  void Add(Work work, Point after = {});
  // After all that has been added.
  Point End();

 private:
  friend struct Point;

  struct Entry {
    Work work;
    std::vector<Point> after;
  };

  Stream(int device, Kind kind) : device_(device), kind_(kind) {}

  Point Last() { return {this, done_ + queue_.size()}; }
  void RunNext();
  static void RunSomeAtRandom();

  const int device_;
  const Kind kind_;
  uint64_t done_ = 0;
  std::deque<Entry> queue_;
};

}  // namespace peertrain::emulator
