// The `peertrain` program.

#include <csignal>
#include <new>

#include "base/instructions.h"
#include "base/status.h"
#include "cli/command_line.h"
#include "peertrain/recovery.h"
#include "training/console.h"

int main(int argc, char** argv) {
  absl::Status status;
  try {
    status = peertrain::LimitInstructions();
    if (status.ok()) status = peertrain::trainer::RunCommandLine({argv + 1, argv + argc});
  } catch (const std::bad_alloc&) {
    status = absl::ResourceExhaustedError("out of memory: use a smaller model, batch or corpus");
  } catch (const std::exception& error) {
    status = absl::InternalError(error.what());
  }
  if (absl::IsCancelled(status)) {
    if (!status.message().empty()) peertrain::trainer::PrintLine(std::string(status.message()));
    return 128 + (peertrain::CaughtSignal() != 0 ? peertrain::CaughtSignal() : SIGTERM);
  }
  if (!status.ok()) peertrain::trainer::PrintError(std::string(status.message()));
  return peertrain::ExitStatus(status);
}
