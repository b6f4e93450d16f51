// peertrain-launch: starts a job's workers on this host, and is their coordinator.

#include <cstdlib>
#include <filesystem>
#include <iostream>

#include "base/status.h"
#include "launch/launcher.h"
#include "launch/plan.h"
#include "launch/self_check.h"

namespace peertrain::server {
namespace {

int Conclude(const absl::StatusOr<int>& status) {
  if (status.ok()) return *status;
  std::cerr << absl::StrCat("error: ", status.status().message(), "\n");
  return ExitStatus(status.status());
}

absl::StatusOr<int> Run(const std::vector<std::string>& arguments) {
  if (arguments.size() == 1 && arguments.front() == kSelfCheckWorkerFlag) {
    RETURN_IF_ERROR(RunSelfCheckWorker());
    return 0;
  }
  std::error_code error;
  const std::string own_path = std::filesystem::read_symlink("/proc/self/exe", error);
  if (error) return absl::NotFoundError("cannot read /proc/self/exe: mount /proc");
  ASSIGN_OR_RETURN(const Plan plan, MakePlan(arguments, own_path));
  if (!plan.join.empty()) std::quick_exit(Conclude(Launch(plan)));
  if (plan.answer.empty()) return Launch(plan);
  std::cout << plan.answer;
  return 0;
}

}  // namespace
}  // namespace peertrain::server

int main(int argc, char** argv) {
  return peertrain::server::Conclude(peertrain::server::Run({argv + 1, argv + argc}));
}
