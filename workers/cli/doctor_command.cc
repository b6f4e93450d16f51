#include <memory>

#include "cli/commands.h"
#include "cli/doctor.h"
#include "cli/flags.h"

namespace peertrain::trainer {

CommandAction DeclareDoctor(CLI::App& command) {
  command.description("Check this host's CPU, GPUs and kernels");
  const auto gpus = std::make_shared<std::string>();
  AddGpus(command, *gpus, "Such as 0,2,5, or none (default: all that there are)");
  return [gpus](const Invocation&) { return RunDoctor(*gpus); };
}

}  // namespace peertrain::trainer
