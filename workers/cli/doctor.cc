#include "cli/doctor.h"

#include <hwy/targets.h>

#include <algorithm>
#include <set>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "base/module.h"
#include "base/status.h"
#include "checks/kernel_checks.h"
#include "nn/cpu/cpu_device.h"
#include "nn/gpu_device.h"
#include "peertrain/worker_device.h"
#include "training/console.h"
#include "training/process.h"

namespace peertrain::trainer {
namespace {

constexpr char kLibraryModule[] = "libpeertrain_cuda.so";

// "13.0", from 13000.
std::string CudaVersion(int version) {
  return absl::StrCat(version / 1000, ".", version % 1000 / 10);
}

// The best that both this CPU and this build have.
std::string Instructions() {
  const std::string name = hwy::TargetName(hwy::SupportedAndGeneratedTargets().front());
  return absl::StartsWith(name, "AVX3") ? "AVX-512" : name;
}

template <typename... Parts>
void Say(const std::string& topic, const Parts&... parts) {
  PrintLine(absl::StrFormat("%-9s%s", topic, absl::StrCat(parts...)));
}

class Doctor {
 public:
  absl::Status Run(const std::string& gpus) {
    ExamineCpu();
    if (gpus == "none") {
      Say("gpus", "not looked for: the CPU was asked for");
    } else {
      ExamineGpus(gpus);
    }
    if (problems_ == 0) {
      PrintLine("no problem found");
      return absl::OkStatus();
    }
    return absl::Status(worst_.code(),
                        absl::StrCat("found ", FormatCount(problems_, "problem", "problems"),
                                     problems_ == 1 ? ": " : ", such as: ", worst_.message()));
  }

 private:
  void ExamineCpu() {
    Say("cpu", Instructions(), " instructions, ",
        FormatCount(UsableCores(), "usable core", "usable cores"), ", ",
        FormatBytes(HostMemoryBytes()), " of memory");
    CheckLibrary(WorkerDevice());
    CpuDevice device(TunedKernels(), UsableCores());
    ReportLayers("cpu", CheckKernels(device, {.precision = Precision::kFp32}), Precision::kFp32);
  }

  void ExamineGpus(const std::string& gpus) {
    const GpuSurvey survey = SurveyGpus();
    if (survey.driver_version > 0) {
      Say("driver", "runs CUDA up to ", CudaVersion(survey.driver_version));
    }
    // A module that does not load is a problem only where a GPU needs it.
    DescribeModule(kLibraryModule);
    DescribeModule(kLayersModule);
    if (survey.gpus.empty()) Say("gpus", "none: ", survey.problem, "; to use one, ", survey.remedy);
    for (const GpuInfo& gpu : survey.gpus) {
      Say(absl::StrCat("gpu ", gpu.id), gpu.name, ", sm_", gpu.architecture, ", ",
          FormatBytes(gpu.memory_bytes), " of memory, ", gpu.uuid);
    }

    // Binds as one worker after another would, until the list comes round again.
    Placement placement{.local_workers = std::max<int>(1, survey.gpus.size()), .gpus = gpus};
    std::set<std::string> outcomes;
    for (; placement.local_rank < placement.local_workers; ++placement.local_rank) {
      const auto device = WorkerDevice::Bind(placement, Runs::kOnGpuOrCpu);
      if (!outcomes.insert(device.ok() ? device->name() : device.status().ToString()).second) break;
      if (!device.ok()) Report(device.status());
      if (device.ok() && device->is_gpu()) ExamineGpu(*device);
    }
  }

  static void DescribeModule(const char* file) {
    std::string problem;
    Dl_info loaded{};
    const void* entry = LoadModule<void>(file, problem);
    if (entry != nullptr && dladdr(entry, &loaded) != 0) {
      Say("module", loaded.dli_fname);
    } else {
      Say("module", file, " cannot be loaded (", problem, "); only GPUs need it");
    }
  }

  void ExamineGpu(const WorkerDevice& gpu) {
    Say("using", gpu.name(), ", with the runtime of CUDA ", CudaVersion(gpu.runtime_version()));
    CheckLibrary(gpu);
    std::string problem;
    MakeGpuDevice* make = LoadModule<MakeGpuDevice>(kLayersModule, problem);
    if (make == nullptr) {
      return Report(BadInput("the layers' CUDA module cannot be loaded (", problem,
                             "): reinstall peertrain, which keeps it beside ", kLibraryModule));
    }
    for (const Precision precision : kPrecisions) {
      if (gpu.gpu().architecture < FirstArchitectureWith(precision)) {
        Say("", "layers in ", NameOf(precision), ": not on this GPU; it takes sm_",
            FirstArchitectureWith(precision));
        continue;
      }
      const std::unique_ptr<GpuDevice> device =
          make({.stream = gpu.stream(), .cublas = gpu.cublas(), .precision = precision});
      if (precision == Precision::kFp32) {
        Say("", FormatBytes(device->Rehearse([] {}).available_bytes), " of its memory are free");
      }
      const std::vector<KernelResult> results = CheckKernels(*device, {.precision = precision});
      // After a failed call all results are wrong, through no fault of the kernels.
      if (const std::string failure = device->failure(); !failure.empty()) {
        return Report(absl::InternalError(absl::StrCat(
            gpu.name(), " in ", NameOf(precision), ": ", failure,
            "; if nvidia-smi shows no other program that has its memory, report a bug with this "
            "whole output")));
      }
      ReportLayers(gpu.name(), results, precision);
    }
  }

  void CheckLibrary(const WorkerDevice& device) {
    const absl::Status status = device.CheckKernels();
    if (!status.ok()) return ReportWrongKernel(std::string(status.message()));
    Say("", "the library's kernels: passed");
  }

  void ReportLayers(const std::string& where, const std::vector<KernelResult>& results,
                    Precision precision) {
    int cases = 0;
    int passed = 0;
    for (const KernelResult& result : results) {
      cases += result.cases;
      passed += result.passed() ? 1 : 0;
      if (result.passed()) continue;
      ReportWrongKernel(absl::StrCat(result.kernel, " in ", NameOf(precision), " on ", where, ": ",
                                     result.failure));
    }
    Say("", "layers in ", NameOf(precision), ": ", passed, " of ", results.size(),
        " kernels passed, in ", cases, " cases");
  }

  void ReportWrongKernel(const std::string& failure) {
    Report(absl::InternalError(
        failure + "; do not train on this device, and report a bug with this whole output"));
  }

  void Report(const absl::Status& problem) {
    Say("PROBLEM", problem.message());
    ++problems_;
    if (worst_.ok() || (absl::IsInternal(problem) && !absl::IsInternal(worst_))) worst_ = problem;
  }

  int problems_ = 0;
  // The first wrong kernel, or else the first problem.
  absl::Status worst_;
};

}  // namespace

absl::Status RunDoctor(const std::string& gpus) { return Doctor().Run(gpus); }

}  // namespace peertrain::trainer
