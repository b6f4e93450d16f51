#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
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

// What every worker runs, and in which surroundings.
struct WorkerSetup {
  // The first word is looked up in PATH.
  std::vector<std::string> command;
  // Empty for the launcher's own.
  std::string folder;
  // On top of the launcher's. An empty value unsets the variable.
  std::map<std::string, std::string> variables;
  // A file that must not outlive the launcher, if any.
  std::string temporary_file;
};

// How a worker's process ended, or why it never began.
struct WorkerEnd {
  int rank = 0;
  // As from waitpid.
  int wait_status = 0;
  // The errno of fork or exec, when either failed.
  int start_error = 0;
  // Why its host is of no more use, when that is all that is known of it.
  std::string host_loss;

  static WorkerEnd Lost(int rank, std::string why);
  std::string Encode() const;
  static WorkerEnd Decode(const std::string& text);
};

// The first byte of a message to the keeper. Text or a decimal number follows.
enum class Order : char {
  kWord,
  kFolder,
  // NAME=VALUE
  kVariable,
  kTemporaryFile,
  kStartAll,
  kReplace,
  kStartNoMore,
  kKill,
  kSignal,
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
  // The same with another process, which takes orders and writes to the pipes as RunKeeper does.
  using Body = std::function<void(Descriptor socket, std::vector<OutputPipes> pipes)>;
  static absl::StatusOr<std::unique_ptr<Keeper>> Fork(const Plan& plan, const Body& body);

  // By rank, for replacements too; closed for ranks that are not the plan's own. They do not block.
  std::vector<OutputPipes> TakeOutputPipes() { return std::move(pipes_); }

  void StartWorkers(const WorkerSetup& setup);
  // For a rank whose process has ended. Kills what that left in its process group.
  void Replace(int rank);
  // Lets the pipes close, and the keeper end with its last descendant.
  void StartNoMore();
  // SIGKILL for one worker's process group.
  void Kill(int rank);
  // To each worker's process group, and to the orphans.
  void Signal(int signal);
  // Also reaches what has left its group.
  void KillAll();
  void Send(Order order, const std::string& text = "");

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
