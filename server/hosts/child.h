#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "launch/descriptor.h"

namespace peertrain::server {

// A tool that the launcher runs, such as ssh. It has a session of its own, so that Ctrl-C does not
// cut a save short, and it dies with this object or with the thread that started it.
class Child {
 public:
  // Without `input`, its stdin is a pipe from us. A program that cannot be run says so on stderr.
  static absl::StatusOr<Child> Start(std::vector<std::string> command, Descriptor input = {});

  Child(Child&& other) noexcept;
  Child& operator=(Child&&) = delete;
  ~Child();

  Descriptor TakeInput() { return std::move(input_); }
  Descriptor TakeOutput() { return std::move(output_); }

  // For poll; -1 once it has closed.
  int errors_fd() const { return errors_.get(); }
  // The end of what it has written to stderr so far, as indented lines after a newline.
  std::string LastWords();
  void CloseErrors() { errors_.Close(); }

  // Unset while it runs. Only its parent may ask.
  std::optional<bool> Succeeded() const;

 private:
  Child() = default;

  pid_t pid_ = 0;
  Descriptor input_, output_, errors_;
  std::string said_;
};

// For a POSIX shell.
std::string ShellQuote(const std::string& word);

// Has the host's sh run `script`, whatever the user's login shell is.
std::vector<std::string> OverSsh(const std::vector<std::string>& ssh, const std::string& host,
                                 const std::string& script);

}  // namespace peertrain::server
