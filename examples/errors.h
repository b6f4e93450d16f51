// How the examples pass errors up to main.
#pragma once

#include <absl/status/status.h>

#include <iostream>

#define RETURN_IF_ERROR(call)                                         \
  do {                                                                \
    if (absl::Status status_ = (call); !status_.ok()) return status_; \
  } while (false)

// Prints an error, and returns the exit status: 2 for the user's mistake, 1 for any other.
inline int Report(const absl::Status& status) {
  if (status.ok()) return 0;
  std::cerr << "error: " << status.message() << "\n";
  return absl::IsInvalidArgument(status) ? 2 : 1;
}
