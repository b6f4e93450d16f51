#pragma once

#include <optional>
#include <string>
#include <vector>

#include "coordinator/job.h"

namespace peertrain::server {

// A worker that ended by itself, before the launcher stopped the rest.
struct Exit {
  int rank = 0;
  // As from waitpid.
  int wait_status = 0;
  // Whether it printed an error.
  bool explained = false;
  // Whether the job was running, and so might have gone on without it.
  bool in_mid_run = false;
  // The errno of a replacement that could not be started. It counts as status 2.
  int start_error = 0;
  // Empty in a job on one host.
  std::string host;
  // As in WorkerEnd.
  std::string host_loss;
};

bool HasStatus(const Exit& exit, int status);
bool AnyFailed(const std::vector<Exit>& exits);
// "rank 1", or "rank 1 on b"
std::string NameWorker(const Exit& exit);
// "rank 1 was killed by ..."
std::string DescribeExit(const Exit& exit);

// Whom a failed job is blamed on, and what to tell the user.
struct Verdict {
  // -1 for none of this launcher's.
  int rank = 0;
  // The launcher's own: 2 for bad input, and 1 otherwise.
  int exit_status = 1;
  // Empty when the worker's own error says it all.
  std::string message;
  // Whether the other workers' errors only follow from this one's, and so are not worth showing.
  bool others_follow = false;
};

// Looks for the first cause, which need not be the first exit: a worker's peers hear of its failure
// and may be gone before it is. `exits` is in order of time. `failure` is what the coordinator
// saw; without one, at least one of the exits is a failure.
Verdict Judge(const std::vector<Exit>& exits, const std::optional<Failure>& failure);

}  // namespace peertrain::server
