// tests/e2e/test_gpu_binding.py has what needs a driver.

#include "actor/gpu_choice.h"

#include <string>
#include <vector>

#include "support/test.h"

namespace peertrain {
namespace {

using test::CheckBadInput;
using test::Unwrap;
using Ids = std::vector<int>;

// GPU i has the UUID GPU-aib0-ffff.
GpuSurvey Machine(int gpus) {
  if (gpus == 0) return {.problem = "there is no driver", .remedy = "install one"};
  GpuSurvey survey{.driver_version = 13000};
  for (int id = 0; id < gpus; ++id) {
    survey.gpus.push_back({.id = id, .uuid = "GPU-a" + std::to_string(id) + "b0-ffff"});
  }
  return survey;
}

absl::StatusOr<GpuChoice> Choose(const GpuSurvey& machine, const std::string& gpus, int rank = 0,
                                 int workers = 1, Runs runs = Runs::kOnGpuOrCpu) {
  return ChooseGpu({.local_rank = rank, .local_workers = workers, .gpus = gpus}, runs,
                   [&] { return machine; });
}

// By local rank, on a machine with 6 GPUs.
Ids Taken(const std::string& gpus, int workers) {
  Ids ids(workers);
  for (int rank = 0; rank < workers; ++rank) {
    ids[rank] = Unwrap(Choose(Machine(6), gpus, rank, workers)).gpu.value().id;
  }
  return ids;
}

TEST_CASE("Workers take the listed GPUs in turn") {
  CHECK(Taken("", 3) == Ids{0, 1, 2});
  CHECK(Taken("all", 7) == Ids{0, 1, 2, 3, 4, 5, 0});
  CHECK(Taken("5,0,2", 4) == Ids{5, 0, 2, 5});
  CHECK(Taken("3", 2) == Ids{3, 3});
  CHECK(Taken("0+", 2) == Ids{0, 1});
  CHECK(Taken("4+", 3) == Ids{4, 5, 4});
  CHECK(Taken("GPU-a4b0-ffff,1,GPU-A2", 3) == Ids{4, 1, 2});
}

TEST_CASE("The local rank picks the GPU, not the rank") {
  const Placement placement{.rank = 5, .workers = 8, .local_rank = 1, .local_workers = 4};
  CHECK(Unwrap(ChooseGpu(placement, Runs::kOnGpu, [] { return Machine(6); })).gpu.value().id == 1);
  CheckBadInput(Choose(Machine(2), "", 2, 2), "local_rank is 2");
  CheckBadInput(Choose(Machine(2), "", -1, 2), "local_rank is -1");
}

TEST_CASE("Shared and idle GPUs get a warning, with the number of workers that would fit") {
  const auto warning = [](const std::string& gpus, int workers) {
    return Unwrap(Choose(Machine(4), gpus, workers - 1, workers)).warning;
  };
  CHECK(warning("", 4).empty());
  CHECK(warning("1,3", 2).empty());
  CHECK(warning("2+", 2).empty());
  CHECK(warning("", 1) == "3 of 4 GPUs are idle: 4 workers would use them all");
  CHECK(warning("1+", 2) == "1 of 3 GPUs is idle: 3 workers would use them all");
  CHECK(warning("0,1", 5).starts_with("5 workers share 2 GPUs"));
  CHECK(warning("2", 2).ends_with("use 1 worker, one for each GPU"));
}

TEST_CASE("The CPU is had without a look at the driver") {
  const auto survey = []() -> GpuSurvey { throw std::logic_error("the driver was loaded"); };
  const GpuChoice choice = Unwrap(ChooseGpu({.gpus = "none"}, Runs::kOnGpuOrCpu, survey));
  CHECK(!choice.gpu);
  CHECK(choice.why_cpu == "the CPU was asked for");
  CheckBadInput(ChooseGpu({.gpus = "none"}, Runs::kOnGpu, survey), "runs only on GPUs");
}

TEST_CASE("Without a GPU, only a worker that asked for nothing gets the CPU") {
  const GpuChoice choice = Unwrap(Choose(Machine(0), ""));
  CHECK(!choice.gpu);
  CHECK(choice.why_cpu == "there is no driver");
  for (const std::string gpus : {"all", "0", "0+", "GPU-a0"}) {
    CheckBadInput(Choose(Machine(0), gpus),
                  "a GPU was asked for, but there is no driver: install one; or choose the CPU");
  }
  CHECK(Choose(Machine(0), "", 0, 1, Runs::kOnGpu).status().message() ==
        "this program needs a GPU, but there is no driver: install one");
}

TEST_CASE("A broken driver is not taken for a machine without a GPU") {
  GpuSurvey machine = Machine(0);
  machine.broken = true;
  CheckBadInput(Choose(machine, ""), "--gpus none");
}

TEST_CASE("A GPU that is not there is refused by every worker, whichever it would take") {
  CheckBadInput(Choose(Machine(2), "0,2"), "there is no GPU 2: the 2 visible GPUs are 0 to 1");
  CheckBadInput(Choose(Machine(1), "1+"), "there is no GPU 1: the only visible GPU is 0");
  CheckBadInput(Choose(Machine(2), "0,GPU-ff"), "no visible GPU has the UUID GPU-ff");
  CheckBadInput(Choose(Machine(2), "GPU-a"), "more than one visible GPU");
}

TEST_CASE("A GPU given twice is refused, however it is spelled") {
  CheckBadInput(CheckGpuList("1,0,1"), "GPU 1 stands twice");
  CheckBadInput(CheckGpuList("1,01"), "GPU 1 stands twice");
  CheckBadInput(Choose(Machine(2), "1,GPU-a1"), "GPU 1 stands twice");
}

TEST_CASE("A malformed list is refused, even where there is no GPU") {
  for (const std::string gpus : {"0,", ",", "0 1", "0, 1", "-1", "+1", "+", "0-3", "0,1+", "1++",
                                 "all,0", "ALL", "cuda:0", "GPU-", "GPU-xyz", "99999999999"}) {
    CheckBadInput(Choose(Machine(0), gpus), "\"" + gpus + "\" is not a list of GPUs");
  }
}

}  // namespace
}  // namespace peertrain
