// Checks every kernel on the first visible GPU, trains on synthetic docs, and measures the speed.
//   gpu_check [--tiny]
// Exit status: 0 all passed; 1 something failed; 2 bad usage, or no GPU that can be used.

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <string_view>

#include "base/module.h"
#include "checks/kernel_checks.h"
#include "device/kernel_check.h"
#include "gpu_check/training_run.h"
#include "gpu_check/utilization.h"

namespace peertrain::gpu_check {
namespace {

using trainer::Precision;

struct Setting {
  Precision precision;
  bool graphs;

  std::string name() const {
    return std::string(NameOf(precision)) + (graphs ? ", graphs on" : ", graphs off");
  }
};

class Check {
 public:
  Check(const FirstGpu& gpu, const Workload& workload) : gpu_(gpu), workload_(workload) {
    settings_.push_back({Precision::kFp32, false});
    for (const Precision precision : gpu.precisions()) settings_.push_back({precision, true});
  }

  bool Run() {
    std::printf("\nKernels, against the CPU\n");
    CheckLibrary();
    for (const Setting setting : settings_) CheckLayers(setting);
    if (!passed_) return false;

    std::printf("\nTraining %s on synthetic documents, with Adam and clipping\n",
                workload_.description);
    std::vector<std::unique_ptr<TrainingRun>> runs;
    for (const Setting setting : settings_) runs.push_back(Learn(setting));
    if (!passed_) return false;
    for (const Precision precision : gpu_.precisions()) CompareGraphs(precision);

    std::printf("\nSpeed of that training%s\n",
                gpu_.info().emulated() ? " (EMULATED: these figures mean nothing)" : "");
    std::printf("  %-18s %11s %10s %11s %13s\n", "", "words/batch", "words/s", "busy (NVML)",
                "busy (events)");
    for (size_t i = 0; i < runs.size(); ++i) {
      Measure(settings_[i], *runs[i]);
      runs[i].reset();
    }
    std::printf(
        "  NVML: the share of time in which any kernel ran, as nvidia-smi shows it; - if unknown.\n"
        "  events: the share from the first to the last of a batch's forward and backward "
        "kernels.\n"
        "  That leaves out copies and the optimizer, and includes the gaps between those "
        "kernels.\n");
    return passed_;
  }

 private:
  void Report(const std::string& name, const std::string& success, const std::string& problem) {
    passed_ &= problem.empty();
    std::printf("  %-18s %s: %s\n", name.c_str(), problem.empty() ? "ok" : "FAILED",
                (problem.empty() ? success : problem).c_str());
  }

  void CheckLibrary() {
    const std::vector<KernelResult> results = CheckDeviceKernels(*gpu_.MakeLibraryDevice());
    bool all = true;
    for (const KernelResult& result : results) {
      if (!result.problem.empty()) Report("library", "", result.name + ": " + result.problem);
      all &= result.problem.empty();
    }
    if (all) Report("library", std::to_string(results.size()) + " checks", "");
  }

  void CheckLayers(Setting setting) {
    const auto device = gpu_.MakeLayersDevice(setting.precision, setting.graphs);
    const std::vector<trainer::KernelResult> results = trainer::CheckKernels(
        *device, {.precision = setting.precision, .large = workload_.large_kernel_checks});
    if (!device->failure().empty()) return Report(setting.name(), "", device->failure());
    int cases = 0;
    const trainer::KernelResult* worst = &results.front();
    for (const trainer::KernelResult& result : results) {
      if (!result.passed()) Report(setting.name(), "", result.kernel + ", " + result.failure);
      cases += result.cases;
      if (result.worst_error > worst->worst_error) worst = &result;
    }
    const auto passed = [](const trainer::KernelResult& result) { return result.passed(); };
    if (!std::all_of(results.begin(), results.end(), passed)) return;
    Report(setting.name(),
           std::to_string(results.size()) + " kernels in " + std::to_string(cases) +
               " cases; the largest error is " + Percent(worst->worst_error) + " of " +
               worst->kernel + "'s tolerance",
           "");
  }

  std::unique_ptr<TrainingRun> Learn(Setting setting) {
    auto run = std::make_unique<TrainingRun>(gpu_, workload_, setting.precision, setting.graphs);
    run->UseBatchesOf(workload_.doc_words);
    const auto loss_per_word = [&](int batches) {
      const TrainingRun::Totals totals = run->Train(batches);
      return totals.loss / static_cast<double>(totals.words);
    };
    const int quarter = workload_.learning_batches / 4;
    const double first = loss_per_word(1);
    run->Train(3 * quarter - 1);
    const double last = loss_per_word(quarter);

    const std::string story = "the loss per word went from " + std::to_string(first) + " to " +
                              std::to_string(last) + " in " + std::to_string(4 * quarter) +
                              " batches";
    std::string problem = run->failure();
    if (problem.empty() && last > first * workload_.most_loss_left) problem = story;
    Report(setting.name(), story, problem);
    return run;
  }

  // Which batches a worker replays depends on the worker count, so cuBLAS must give the same bits
  // in a graph and outside, at every size.
  void CompareGraphs(Precision precision) {
    const std::string name = std::string(NameOf(precision)) + ", on and off";
    std::vector<std::vector<float>> values;
    for (const bool graphs : {false, true}) {
      TrainingRun run(gpu_, workload_, precision, graphs);
      for (const int words : workload_.batch_words) {
        run.UseBatchesOf(words);
        run.Train(3);
      }
      values.push_back(run.DownloadValues());
      if (!run.failure().empty()) return Report(name, "", run.failure());
    }
    Report(name, "the same parameters, bit for bit, after batches of every size",
           values[0] == values[1] ? "" : "graphs change the trained parameters");
  }

  void Measure(Setting setting, TrainingRun& run) {
    for (const int words : workload_.batch_words) {
      UtilizationMeter meter(gpu_.info().uuid);
      run.UseBatchesOf(words);
      run.Train(1, workload_.seconds);
      meter.Start();
      const TrainingRun::Totals totals = run.Train(2, 2 * workload_.seconds);
      const std::optional<double> utilization = meter.Stop();
      if (!run.failure().empty()) return Report(setting.name(), "", run.failure());
      const auto all_words = static_cast<double>(totals.words);
      std::printf("  %-18s %11.0f %10.0f %11s %13s\n", setting.name().c_str(),
                  all_words / static_cast<double>(totals.batches), all_words / totals.seconds,
                  utilization ? Percent(*utilization).c_str() : "-",
                  Percent(totals.busy_seconds / totals.seconds).c_str());
    }
  }

  static std::string Percent(double share) {
    return std::to_string(std::lround(100 * share)) + "%";
  }

  const FirstGpu& gpu_;
  const Workload& workload_;
  std::vector<Setting> settings_;
  bool passed_ = true;
};

int Main(const Workload& workload) {
  std::string problem;
  const std::unique_ptr<FirstGpu> gpu = FirstGpu::Open(problem);
  if (gpu == nullptr) {
    std::fprintf(stderr, "error: %s\n", problem.c_str());
    return 2;
  }
  std::printf("%s, sm_%d, CUDA %d.%d, with %s\n", gpu->info().name.c_str(),
              gpu->info().architecture, gpu->runtime_version() / 1000,
              gpu->runtime_version() % 1000 / 10, ModulePath(trainer::kLayersModule).c_str());
  if (gpu->info().emulated()) {
    std::printf("This device is emulated on the CPU, so its speeds mean nothing.\n");
  }
  const bool passed = Check(*gpu, workload).Run();
  std::printf("\n%s\n", passed ? "All checks passed." : "Some checks FAILED.");
  return passed ? 0 : 1;
}

}  // namespace
}  // namespace peertrain::gpu_check

int main(int argc, char** argv) {
  using namespace peertrain::gpu_check;
  const bool tiny = argc == 2 && std::string_view(argv[1]) == "--tiny";
  if (argc > 1 && !tiny) {
    std::fprintf(stderr, "usage: gpu_check [--tiny]\n");
    return 2;
  }
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  return Main(tiny ? TinyWorkload() : ReferenceWorkload());
}
