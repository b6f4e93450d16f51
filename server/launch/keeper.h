#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "launch/descriptor.h"
#include "launch/plan.h"

namespace peertrain::server {

// The ends of a worker's stdout and stderr.
struct OutputPipes {
  Descriptor out;
  Descriptor err;
};

// How a worker's process ended, or why it never began.
struct WorkerEnd {
  int rank = 0;
  // As from waitpid.
  int wait_status = 0;
  // The errno of fork or exec, when either failed.
  int start_error = 0;
};

// The launcher's handle on a small process that is the parent of the workers and adopts their
// orphans. When the launcher goes away, even by SIGKILL, the keeper kills all of its descendants.
// It has a session of its own, so that a signal to the launcher's process group spares it.
// Destroying the handle is a KillAll that is not waited for.
class Keeper {
 public:
  // Forks, so the process must not have threads yet. The workers will inherit the environment as it
  // is now. Rank 0 gets stdin.
  static absl::StatusOr<std::unique_ptr<Keeper>> Fork(const Plan& plan);

  // By rank. They do not block.
  std::vector<OutputPipes> TakeOutputPipes() { return std::move(pipes_); }

  void StartWorkers(const std::string& coordinator);
  // To each worker's process group, and to the orphans.
  void Signal(int signal);
  // Also reaches what has left its group.
  void KillAll();

  // Readable when Receive will not block.
  int fd() const { return socket_.get(); }
  // Empty once no process is left, the keeper included.
  std::optional<WorkerEnd> Receive();

 private:
  Keeper(pid_t pid, Descriptor socket, std::vector<OutputPipes> pipes)
      : pid_(pid), socket_(std::move(socket)), pipes_(std::move(pipes)) {}

  pid_t pid_;
  Descriptor socket_;
  std::vector<OutputPipes> pipes_;
};

}  // namespace peertrain::server
