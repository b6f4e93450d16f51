#include "cuda_emulator/core/stream.h"

#include <array>
#include <cfenv>
#include <random>
#include <utility>

#include "cuda_emulator/core/protection.h"
#include "cuda_emulator/core/settings.h"

namespace peertrain::emulator {
namespace {

std::vector<Stream*>& streams = *new std::vector<Stream*>;
VectorClock& known_to_host = *new VectorClock;
std::array<std::chrono::nanoseconds, kMostDevices> busy_times{};

void Run(const Work& work, int device) {
  // The host thread may be flushing denormals, which is nothing to a GPU.
  std::fenv_t host_arithmetic;
  std::fegetenv(&host_arithmetic);
  std::fesetenv(FE_DFL_ENV);
  const DeviceAccess access(device);
  const auto start = std::chrono::steady_clock::now();
  work.run();
  busy_times[device] += std::chrono::steady_clock::now() - start;
  if (work.kernel != nullptr) CheckCanaries(device);
  std::fesetenv(&host_arithmetic);
}

}  // namespace

std::chrono::nanoseconds BusyTime(int device) { return busy_times[device]; }

bool Point::reached() const { return stream == nullptr || stream->done_ >= count; }

void Point::Reach() const {
  while (!reached()) stream->RunNext();
}

void Point::Await() const {
  Reach();
  if (done != nullptr) known_to_host.Raise(*done);
}

Stream& Stream::Create(int device, Kind kind) {
  for (Stream* stream : streams) {
    if (stream->retired_ && stream->device_ == device && stream->kind_ == kind &&
        known_to_host[stream->number_] == stream->Last().count) {
      stream->retired_ = false;
      return *stream;
    }
  }
  return *streams.emplace_back(new Stream(streams.size(), device, kind));
}

Stream& Stream::Legacy(int device) {
  static std::array<Stream*, kMostDevices> legacy{};
  if (legacy[device] == nullptr) legacy[device] = &Create(device, Kind::kLegacy);
  return *legacy[device];
}

void Stream::FinishDevice(int device) {
  for (auto stream = streams.rbegin(); stream != streams.rend(); ++stream) {
    if ((*stream)->device_ == device) (*stream)->Last().Await();
  }
}

void Stream::Add(Work work, const Point& after) {
  Entry entry{std::move(work), {}};
  if (after.stream != nullptr) entry.after.push_back(after);
  if (kind_ == Kind::kBlocking) entry.after.push_back(Legacy(device_).Last());
  if (kind_ == Kind::kLegacy) {
    for (Stream* other : streams) {
      if (other->device_ == device_ && other->kind_ == Kind::kBlocking) {
        entry.after.push_back(other->Last());
      }
    }
  }
  auto done = std::make_shared<VectorClock>(known_to_host);
  if (last_done_ != nullptr) done->Raise(*last_done_);
  for (const Point& point : entry.after) {
    if (point.done != nullptr) done->Raise(*point.done);
  }
  done->Raise(number_, Last().count + 1);
  entry.done = last_done_ = std::move(done);
  queue_.push_back(std::move(entry));
  if (settings().order == Order::kEager) Last().Reach();
  if (settings().order == Order::kSeeded) RunSomeAtRandom();
}

Point Stream::End() {
  if (kind_ == Kind::kLegacy) Add({});  // It waits for the blocking streams.
  return Last();
}

void Stream::RunNext() {
  const Entry& entry = queue_.front();
  for (const Point& point : entry.after) point.Reach();
  if (entry.work.run) {
    timeline.BeginWork(number_, {entry.work.name, entry.work.kernel, done_ + 1}, *entry.done);
    Run(entry.work, device_);
  }
  queue_.pop_front();
  ++done_;
}

// Seldom and in bursts, so that one stream can get far ahead of another.
void Stream::RunSomeAtRandom() {
  static std::mt19937_64 random(settings().seed);
  if (random() % 4 != 0) return;
  std::vector<Stream*> busy;
  for (Stream* stream : streams) {
    if (!stream->queue_.empty()) busy.push_back(stream);
  }
  Stream& stream = *busy[random() % busy.size()];
  Point{&stream, stream.done_ + 1 + random() % stream.queue_.size()}.Reach();
}

}  // namespace peertrain::emulator
