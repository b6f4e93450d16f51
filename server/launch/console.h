#pragma once

#include <memory>
#include <string>

namespace peertrain::server {

enum class Stream { kOut, kErr };

// The width of the terminal on which the stream is shown; 0 when it is not on one that can redraw a
// line.
int TerminalColumns(Stream stream);

// The launcher's stdout and stderr. A thread of its own writes them, in order, so that a reader who
// has stopped reading cannot keep the launcher from seeing signals and deaths.
// One thread makes the calls. What is unwritten at destruction may be lost.
class Console {
 public:
  Console();
  ~Console();

  // Adds the newline, and erases the status line first.
  void WriteLine(Stream stream, const std::string& text);
  // Draws over the last status line; empty text erases it. Requires a terminal on stdout.
  void ShowStatus(const std::string& text);

  // The bytes that wait to be written.
  size_t backlog() const;
  // The errno with which stdout stopped taking output, or 0. Later output to it is dropped.
  int stdout_error() const;
  // Readable once either of these has changed, until ClearProgress.
  int progress_fd() const;
  void ClearProgress();

 private:
  struct Queue;
  void Add(Stream stream, const std::string& bytes);

  // Shared with the thread, which cannot be joined while a write blocks it.
  std::shared_ptr<Queue> queue_;
  bool status_shown_ = false;
};

}  // namespace peertrain::server
