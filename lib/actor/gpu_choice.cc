#include "actor/gpu_choice.h"

#include <algorithm>
#include <set>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"

namespace peertrain {
namespace {

using Gpus = std::vector<GpuInfo>;

std::optional<int> AsId(const std::string& name) {
  int id = 0;
  if (!std::all_of(name.begin(), name.end(), absl::ascii_isdigit)) return std::nullopt;
  return absl::SimpleAtoi(name, &id) ? std::optional(id) : std::nullopt;
}

// G, from "G+".
std::optional<int> AsFirstId(const std::string& gpus) {
  return absl::EndsWith(gpus, "+") ? AsId(gpus.substr(0, gpus.size() - 1)) : std::nullopt;
}

// As in CUDA_VISIBLE_DEVICES, the start of a UUID is enough.
bool IsUuid(const std::string& name) {
  constexpr size_t kPrefix = 4;
  const auto belongs = [](char c) { return absl::ascii_isxdigit(c) || c == '-'; };
  return (absl::StartsWith(name, "GPU-") || absl::StartsWith(name, "MIG-")) &&
         name.size() > kPrefix && std::all_of(name.begin() + kPrefix, name.end(), belongs);
}

std::vector<std::string> Names(const std::string& gpus) { return absl::StrSplit(gpus, ','); }

absl::Status GivenTwice(const std::string& name, const std::string& gpus) {
  return BadInput("GPU ", name, " stands twice in \"", gpus,
                  "\": name each once; surplus workers share the GPUs in turn");
}

absl::StatusOr<GpuInfo> FindById(int id, const Gpus& visible) {
  if (id < visible.size()) return visible[id];
  const std::string there_are =
      visible.size() == 1
          ? "the only visible GPU is 0"
          : absl::StrCat("the ", visible.size(), " visible GPUs are 0 to ", visible.size() - 1);
  return BadInput("there is no GPU ", id, ": ", there_are,
                  "; ids count from 0 among those that CUDA_VISIBLE_DEVICES leaves");
}

absl::StatusOr<GpuInfo> FindByUuid(const std::string& start, const Gpus& visible) {
  Gpus matches;
  std::copy_if(visible.begin(), visible.end(), std::back_inserter(matches),
               [&](const GpuInfo& gpu) { return absl::StartsWithIgnoreCase(gpu.uuid, start); });
  if (matches.size() == 1) return matches.front();
  const std::string uuids = absl::StrJoin(
      visible, ", ", [](std::string* out, const GpuInfo& gpu) { out->append(gpu.uuid); });
  return BadInput(matches.empty() ? "no" : "more than one", " visible GPU has the UUID ", start,
                  ": give one of ", uuids);
}

// The GPUs that a well-formed list names, in its order.
absl::StatusOr<Gpus> ResolveGpus(const std::string& gpus, const Gpus& visible) {
  if (gpus.empty() || gpus == "all") return visible;
  if (const std::optional<int> first = AsFirstId(gpus)) {
    RETURN_IF_ERROR(FindById(*first, visible).status());
    return Gpus(visible.begin() + *first, visible.end());
  }
  Gpus named;
  std::set<int> ids;
  for (const std::string& name : Names(gpus)) {
    const std::optional<int> id = AsId(name);
    ASSIGN_OR_RETURN(const GpuInfo gpu, id ? FindById(*id, visible) : FindByUuid(name, visible));
    if (!ids.insert(gpu.id).second) return GivenTwice(absl::StrCat(gpu.id), gpus);
    named.push_back(gpu);
  }
  return named;
}

std::string Counted(int count, const char* noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

std::string Warning(int workers, int gpus) {
  if (workers > gpus) {
    return absl::StrCat(workers, " workers share ", Counted(gpus, "GPU"),
                        ", and must take turns and divide the memory: use ",
                        Counted(gpus, "worker"), ", one for each GPU");
  }
  if (workers < gpus) {
    return absl::StrCat(gpus - workers, " of ", gpus, " GPUs ", gpus - workers == 1 ? "is" : "are",
                        " idle: ", gpus, " workers would use them all");
  }
  return "";
}

}  // namespace

absl::Status CheckGpuList(const std::string& gpus) {
  if (!AsksForGpu(gpus) || gpus == "all" || AsFirstId(gpus)) return absl::OkStatus();
  std::set<std::string> seen;
  for (const std::string& name : Names(gpus)) {
    const std::optional<int> id = AsId(name);
    if (!id && !IsUuid(name)) {
      return BadInput("\"", absl::Utf8SafeCEscape(gpus),
                      "\" is not a list of GPUs: give ids or UUIDs such as 0,2,5, or 2+ for those "
                      "from 2 on, or all, or none for the CPU");
    }
    const std::string plain = id ? absl::StrCat(*id) : name;
    if (!seen.insert(plain).second) return GivenTwice(plain, gpus);
  }
  return absl::OkStatus();
}

absl::StatusOr<GpuChoice> ChooseGpu(const Placement& placement, Runs runs,
                                    const std::function<GpuSurvey()>& survey) {
  RETURN_IF_ERROR(CheckGpuList(placement.gpus));
  if (placement.local_rank < 0 || placement.local_rank >= placement.local_workers) {
    return BadInput("Placement::local_rank is ", placement.local_rank, " and local_workers is ",
                    placement.local_workers, ": the rank must be from 0 to one less than that");
  }
  if (placement.gpus == "none") {
    if (runs == Runs::kOnGpuOrCpu) return GpuChoice{.why_cpu = "the CPU was asked for"};
    return BadInput(
        "the CPU was asked for, but this program runs only on GPUs: leave out --gpus none, and "
        "unset PEERTRAIN_GPUS");
  }

  const GpuSurvey found = survey();
  if (found.gpus.empty()) {
    const std::string cause_and_remedy = found.problem + ": " + found.remedy;
    if (runs == Runs::kOnGpu) return BadInput("this program needs a GPU, but ", cause_and_remedy);
    if (AsksForGpu(placement.gpus)) {
      return NoUsableGpu("a GPU was asked for, but " + cause_and_remedy, runs);
    }
    if (found.broken) return NoUsableGpu(cause_and_remedy, runs);
    return GpuChoice{.why_cpu = found.problem};
  }
  ASSIGN_OR_RETURN(const Gpus gpus, ResolveGpus(placement.gpus, found.gpus));
  return GpuChoice{.gpu = gpus[placement.local_rank % gpus.size()],
                   .warning = Warning(placement.local_workers, static_cast<int>(gpus.size()))};
}

absl::Status NoUsableGpu(const std::string& cause_and_remedy, Runs runs) {
  if (runs == Runs::kOnGpu) return BadInput(cause_and_remedy);
  return BadInput(cause_and_remedy, "; or choose the CPU with --gpus none or PEERTRAIN_GPUS=none");
}

}  // namespace peertrain
