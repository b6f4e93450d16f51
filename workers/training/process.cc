#include "training/process.h"

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

namespace peertrain::trainer {
namespace {

// To a clock tick; 0 where /proc does not say.
double ReadProcessAge() {
  constexpr int kFieldsBetweenNameAndStart = 19;
  std::string stat;
  std::getline(std::ifstream("/proc/self/stat"), stat);
  std::istringstream fields(stat.substr(stat.rfind(')') + 1));
  std::string skipped;
  for (int i = 0; i < kFieldsBetweenNameAndStart; ++i) fields >> skipped;
  double start_ticks = 0;
  timespec uptime{};
  if (!(fields >> start_ticks) || start_ticks == 0) return 0;
  if (clock_gettime(CLOCK_BOOTTIME, &uptime) != 0) return 0;
  return std::max(0.0, uptime.tv_sec + uptime.tv_nsec * 1e-9 - start_ticks / sysconf(_SC_CLK_TCK));
}

// The number after `name`, or 0.
int64_t FigureIn(const std::string& path, const char* name) {
  std::ifstream file(path);
  int64_t figure = 0;
  for (std::string word; file >> word;) {
    if (word == name) file >> figure;
  }
  return figure;
}

// Under the tightest limit of a group and of those above it.
int64_t RoomInCgroup(const std::string& mount, std::filesystem::path group, const char* limit_file,
                     const char* used_name) {
  int64_t room = INT64_MAX;
  for (;; group = group.parent_path()) {
    const std::string folder = mount + group.string() + "/";
    if (int64_t limit = 0; std::ifstream(folder + limit_file) >> limit) {
      room = std::min(room, limit - FigureIn(folder + "memory.stat", used_name));
    }
    if (!group.has_relative_path()) return room;
  }
}

}  // namespace

double ProcessSeconds() {
  using Clock = std::chrono::steady_clock;
  static const double age_at_first_call = ReadProcessAge();
  static const Clock::time_point first_call = Clock::now();
  return age_at_first_call + std::chrono::duration<double>(Clock::now() - first_call).count();
}

// getrusage would count the memory of the parent that forked this process.
double PeakResidentMegabytes() { return FigureIn("/proc/self/status", "VmHWM:") / 1024.0; }

int64_t ResidentBytes() { return FigureIn("/proc/self/status", "VmRSS:") * 1024; }

void ReturnFreedMemory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

int64_t HostMemoryBytes() { return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE); }

int64_t FreeHostBytes() {
  int64_t room = FigureIn("/proc/meminfo", "MemAvailable:") * 1024;
  if (room == 0) room = HostMemoryBytes();
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::string group = line.substr(std::min(line.find('/'), line.size()));
    if (line.starts_with("0::")) {
      room = std::min(room, RoomInCgroup("/sys/fs/cgroup", group, "memory.max", "anon"));
    } else if (line.find(":memory:") != line.npos) {
      room = std::min(
          room, RoomInCgroup("/sys/fs/cgroup/memory", group, "memory.limit_in_bytes", "total_rss"));
    }
  }
  return std::max<int64_t>(room, 0);
}

int HostCores() { return static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)); }

}  // namespace peertrain::trainer
