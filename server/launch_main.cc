// peertrain-launch: starts a job's workers, and is their coordinator.

#include <cstdlib>
#include <filesystem>
#include <iostream>

#include "base/status.h"
#include "hosts/agent.h"
#include "hosts/channel.h"
#include "hosts/dry_run.h"
#include "launch/launcher.h"
#include "launch/plan.h"
#include "launch/self_check.h"
#include "launch/status_command.h"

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
  if (arguments.size() == 1 && arguments.front() == kAgentFlag) {
    RETURN_IF_ERROR(RunAgent());
    return 0;
  }
  std::error_code error;
  const std::string own_path = std::filesystem::read_symlink("/proc/self/exe", error);
  if (error) return absl::NotFoundError("cannot read /proc/self/exe: mount /proc");
  ASSIGN_OR_RETURN(const Plan plan, MakePlan(arguments, own_path));
  if (!plan.status.empty()) return RunStatus(plan);
  if (plan.dry_run || !plan.answer.empty()) {
    ASSIGN_OR_RETURN(const std::string text, plan.dry_run ? DescribePlan(plan) : plan.answer);
    std::cout << text;
    return 0;
  }
  if (!plan.join.empty()) std::quick_exit(Conclude(Launch(plan)));
  return Launch(plan);
}

}  // namespace
}  // namespace peertrain::server

int main(int argc, char** argv) {
  return peertrain::server::Conclude(peertrain::server::Run({argv + 1, argv + argc}));
}
