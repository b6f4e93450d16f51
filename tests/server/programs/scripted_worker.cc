// A worker for the launcher's end-to-end tests: scripted_worker [RANK ACTION].
// It trains a few batches, but in its third one, rank RANK does ACTION:
//   kill, segv   die of that signal
//   exit0        exit with status 0
//   fail         return an error
//   bad-input    return InvalidArgument
//   hang         print "hanging" and wait
// With the ACTION "differ" that rank has other labels, and with "absent" it never joins.

#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <string>

#include "base/status.h"
#include "peertrain/worker.h"

namespace peertrain {
namespace {

absl::Status Act(const std::string& action) {
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  if (action == "kill") std::raise(SIGKILL);
  if (action == "segv") std::raise(SIGSEGV);
  if (action == "exit0") _exit(0);
  if (action == "fail") return absl::InternalError("the disk is on fire");
  if (action == "bad-input") return BadInput("document 7 is damaged\n  convert it again");
  if (action == "hang") {
    std::puts("hanging");
    std::fflush(stdout);
    while (true) pause();
  }
  return absl::OkStatus();
}

absl::Status Run(int argc, char** argv) {
  ASSIGN_OR_RETURN(const Placement placement, Placement::FromEnvironment());
  const std::string action = argc == 3 && argv[1] == std::to_string(placement.rank) ? argv[2] : "";
  if (action == "absent") return absl::OkStatus();

  Model model;
  const Param weights = model.Add({"dense", "W"}, {4}, Constant(0));
  model.SetFact("labels", action == "differ" ? "CAT, DOG" : "CAT");
  ASSIGN_OR_RETURN(Worker worker,
                   Worker::Join(model, Sgd({}), {.batches = int64_t{5} * placement.workers}));
  return worker.Run([&](Batch& batch) -> absl::StatusOr<BatchResult> {
    if (batch.version() == 2) RETURN_IF_ERROR(Act(action));
    batch.Gradient(weights)[0] = 1;
    return BatchResult{};
  });
}

}  // namespace
}  // namespace peertrain

int main(int argc, char** argv) {
  const absl::Status status = peertrain::Run(argc, argv);
  if (!status.ok()) std::fprintf(stderr, "error: %s\n", std::string(status.message()).c_str());
  return peertrain::ExitStatus(status);
}
