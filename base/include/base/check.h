#pragma once

#include <cstdio>
#include <cstdlib>

namespace peertrain {

[[noreturn]] inline void CheckFailed(const char* file, int line, const char* condition) {
  std::fprintf(stderr, "peertrain bug at %s:%d: expected %s\n", file, line, condition);
  std::abort();
}

}  // namespace peertrain

// For our own bugs, in every build. Bad input and network trouble return a status instead.
#define PEERTRAIN_CHECK(condition) \
  ((condition) ? static_cast<void>(0) : ::peertrain::CheckFailed(__FILE__, __LINE__, #condition))
