#pragma once

#include <poll.h>

#include <vector>

#include "launch/console.h"
#include "launch/error_filter.h"
#include "launch/keeper.h"
#include "launch/lines.h"

namespace peertrain::server {

// Carries the workers' output to the console, in whole lines that start with the rank.
class Relay {
 public:
  Relay(std::vector<OutputPipes> pipes, Console& console);

  // Appends the pipes to wait on. While the console lags there are none, and so workers block.
  void AddToPoll(std::vector<pollfd>& events) const;
  // Reads the pipes that poll marked, given what AddToPoll appended to.
  void ReadReady(const std::vector<pollfd>& events);
  // Reads what a worker that has ended left in its pipes.
  void Drain(int rank);
  // Keeps the last words of such a worker apart from its replacement's.
  void StartAnew(int rank);
  // Reads what is left, once the workers are gone.
  void Finish();

  // Whether nobody can write to the pipes any more.
  bool all_closed() const;
  // Workers' stderr passes through this.
  ErrorFilter& errors() { return errors_; }

 private:
  struct Source {
    int rank;
    Stream stream;
    Descriptor pipe;
    LineSplitter splitter;
  };

  // Whether there was anything.
  bool Read(Source& source);
  void Drain(Source& source);
  void Close(Source& source);
  void Pass(const Source& source, std::vector<Line> lines);

  Console& console_;
  ErrorFilter errors_;
  std::vector<Source> sources_;
};

}  // namespace peertrain::server
