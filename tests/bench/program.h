// What the library's benchmark programs share. Each takes NAME=VALUE arguments, and each of its
// workers prints one line of JSON.
#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <initializer_list>
#include <map>
#include <string>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "base/status.h"

namespace peertrain::bench {

using Settings = std::map<std::string, double>;

inline void Report(std::initializer_list<std::pair<const char*, double>> figures) {
  std::string line;
  for (const auto& [name, value] : figures) {
    absl::StrAppendFormat(&line, "%s\"%s\": %.17g", line.empty() ? "{" : ", ", name, value);
  }
  std::printf("%s}\n", line.c_str());
}

inline double Now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Of the rounds that fit in half a second, and of ten at least. The best that was seen is what the
// hardware allows: a busy moment cannot lower it.
template <typename Round>
double LeastSeconds(const Round& round) {
  double least = HUGE_VAL;
  const double end = Now() + 0.5;
  for (int i = 0; i < 10 || Now() < end; ++i) {
    const double start = Now();
    round();
    least = std::min(least, Now() - start);
  }
  return least;
}

// `field` is "VmRSS:", or "VmHWM:" for the peak. Both count shared memory.
inline double ResidentBytes(const std::string& field) {
  std::ifstream status("/proc/self/status");
  double kilobytes = 0;
  for (std::string word; status >> word;) {
    if (word == field) status >> kilobytes;
  }
  return 1024 * kilobytes;
}

// Calls `run` with the defaults that `settings` holds, as changed by the arguments.
inline int Main(int argc, char** argv, Settings settings, absl::Status (*run)(const Settings&)) {
  absl::Status status;
  for (int i = 1; i < argc; ++i) {
    const std::string argument = argv[i];
    const size_t equals = argument.find('=');
    const auto setting = settings.find(argument.substr(0, equals));
    if (setting == settings.end() ||
        !absl::SimpleAtod(argument.substr(equals + 1), &setting->second)) {
      status = BadInput(argument, " is not NAME=NUMBER with a known name");
    }
  }
  if (status.ok()) status = run(settings);
  if (!status.ok()) std::fprintf(stderr, "error: %s\n", std::string(status.message()).c_str());
  return ExitStatus(status);
}

}  // namespace peertrain::bench
