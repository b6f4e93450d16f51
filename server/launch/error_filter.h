#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace peertrain::server {

// Keeps one failure from being told once per worker.
//
// An error is a line of stderr that starts with "error: ", and the indented lines after it. It is
// held back, with what the worker prints behind it, until it is known whether the job is failing
// and why. An error that another rank has shown is not shown again. Reads no clock.
class ErrorFilter {
 public:
  using Time = std::chrono::steady_clock::time_point;
  using Show = std::function<void(int rank, const std::string& line)>;

  ErrorFilter(int workers, Show show) : held_(workers), show_(std::move(show)) {}

  void Add(int rank, std::string line, Time now);

  // Shows what is held for this rank, with its errors or without them.
  void Release(int rank, bool with_errors);
  // Shows all that has been held since `time` or longer.
  void ReleaseHeldSince(Time time);

  // Shows what is held for this rank, and forgets that it has printed an error.
  void StartAnew(int rank);

  // When the oldest line that is still held arrived.
  std::optional<Time> oldest() const;
  // Whether this rank has printed an error, shown or not.
  bool HasError(int rank) const { return held_[rank].has_error; }

 private:
  struct Held {
    std::vector<std::string> lines;
    size_t bytes = 0;
    Time since;
    bool has_error = false;
  };

  bool IsNews(int rank, const std::string& error);

  std::vector<Held> held_;
  Show show_;
  // The rank that showed each recent error.
  std::map<std::string, int> shown_;
};

}  // namespace peertrain::server
