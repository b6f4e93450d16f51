#include "training/process.h"

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <ctime>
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

}  // namespace

double ProcessSeconds() {
  using Clock = std::chrono::steady_clock;
  static const double age_at_first_call = ReadProcessAge();
  static const Clock::time_point first_call = Clock::now();
  return age_at_first_call + std::chrono::duration<double>(Clock::now() - first_call).count();
}

// getrusage would count the memory of the parent that forked this process.
double PeakResidentMegabytes() {
  std::ifstream status("/proc/self/status");
  double kilobytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") status >> kilobytes;
  }
  return kilobytes / 1024;
}

void ReturnFreedMemory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

int64_t HostMemoryBytes() { return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE); }

int HostCores() { return static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)); }

}  // namespace peertrain::trainer
