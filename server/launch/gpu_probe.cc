#include "launch/gpu_probe.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "actor/gpu_choice.h"
#include "base/status.h"
#include "launch/process.h"

namespace peertrain::server {
namespace {

// Any other answer is an error's message.
constexpr char kGpu[] = "gpu";
constexpr char kCpu[] = "cpu";

std::string Answer(const std::string& gpus) {
  const auto choice = ChooseGpu({.gpus = gpus}, Runs::kOnGpuOrCpu, SurveyGpus);
  if (!choice.ok()) return std::string(choice.status().message());
  return choice->gpu ? kGpu : kCpu;
}

absl::Status CannotAsk() {
  return absl::InternalError(absl::StrCat("cannot look for GPUs: ", std::strerror(errno)));
}

}  // namespace

absl::StatusOr<bool> WorkersWouldTakeGpus(const std::string& gpus) {
  if (gpus == "none") return false;
  Descriptor reader, writer;
  if (!OpenPipe(reader, writer)) return CannotAsk();
  const pid_t child = fork();
  if (child < 0) return CannotAsk();
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dprintf(writer.get(), "%s", Answer(gpus).c_str());
    _exit(0);
  }
  writer.Close();
  const std::string answer = ReadToEnd(std::move(reader));
  waitpid(child, nullptr, 0);

  if (answer == kGpu || answer == kCpu) return answer == kGpu;
  if (!answer.empty()) return BadInput(answer);
  return NoUsableGpu("the NVIDIA driver crashed when asked for its GPUs: see what nvidia-smi says",
                     Runs::kOnGpuOrCpu);
}

}  // namespace peertrain::server
