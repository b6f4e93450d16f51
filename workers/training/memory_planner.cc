#include "training/memory_planner.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "components/pipeline_model.h"
#include "peertrain/placement.h"
#include "training/console.h"
#include "training/layers_device.h"

namespace peertrain::trainer {
namespace {

// Longer passes gain a CPU nothing.
constexpr int64_t kCpuMicroBatch = 2048;
constexpr int64_t kGpuMicroBatch = 8192;
constexpr int64_t kLeastMicroBatch = 512;

// Measured: oneDNN's code, and each thread's packed operands.
constexpr int64_t kProductBytesPerThread = 16 << 20;
// Each worker of a host sends through this much shared memory, which counts as resident in all that
// read it. Sockets' buffers come to about as much as one.
constexpr int64_t kLaneBytes = 128 << 20;
// More than spans usually have, counting those that overlap.
constexpr int64_t kPiecesPerWord = 2;

int64_t TransformerValues(const Model& model) {
  int64_t count = 0;
  for (const ParamSpec& param : model.params()) {
    if (!HuggingFaceName(param.key).empty()) count += param.size();
  }
  return count;
}

// The two operands of the largest product, which the device rounds before it multiplies.
int64_t RoundedBytes(const TransformerShape& shape, int64_t rows) {
  const int64_t wide = std::max(shape.inner_width, shape.width);
  return sizeof(uint16_t) * wide * (rows + std::max<int64_t>(rows, shape.width)) * 5 / 4;
}

class Planner {
 public:
  Planner(const PlanInputs& inputs, int workers, int sharing_memory, int batches_per_update)
      : inputs_(inputs),
        factors_(inputs.factors),
        spec_(factors_.data.spec()),
        encoder_(spec_.encoders[spec_.transformer_index()]),
        workers_(workers),
        sharing_memory_(sharing_memory),
        batches_per_update_(batches_per_update) {}

  // The first that fits, or else the smallest.
  MemoryPlan Choose(int64_t budget) const {
    const TransformerSpec& transformer = *encoder_.transformer;
    const int64_t given = factors_.bounds.micro_batch;
    const int64_t least = std::max<int64_t>(kLeastMicroBatch, transformer.most_pieces);
    for (int64_t rows = given > 0 ? given : DefaultMicroBatch(on_gpu());; rows /= 2) {
      for (int kept = transformer.shape.depth; kept >= 1; --kept) {
        const MemoryPlan plan = With({rows, kept});
        if (plan.total() <= budget || (kept == 1 && (given > 0 || rows / 2 < least))) return plan;
      }
    }
  }

 private:
  bool on_gpu() const { return factors_.bounds.on_gpu; }

  // What does not follow the transformer is as for any other model.
  MemoryEstimate EstimateRest(int64_t rows) const {
    MemoryFactors rest = factors_;
    rest.parameters -= TransformerValues(inputs_.model);
    rest.library_bytes = 0;
    rest.workers = workers_;
    rest.bounds.micro_batch = rows;
    return EstimateMemory(rest);
  }

  MemoryPlan With(TransformerBudget choice) const {
    const TransformerSpec& transformer = *encoder_.transformer;
    const OptimizerConfig& optimizer = factors_.training.optimizer;
    const int64_t rows = std::max<int64_t>(choice.rows, transformer.most_pieces);
    const LibraryMemory library =
        MemoryOfLibrary(inputs_.model, inputs_.exchange, optimizer, workers_, batches_per_update_,
                        on_gpu() ? INT64_MAX : kPiecesPerWord * factors_.sizes.largest_batch);
    const int64_t words = std::max({choice.rows, factors_.sizes.least,
                                    on_gpu() ? 0 : ModelOptions::kTransformerSliceRows / 4});
    MemoryPlan plan{
        .choice = choice,
        .parameters = library.values,
        .gradients = library.gradients,
        .optimizer = library.optimizer,
        .activations = rows * Transformer::BytesPerRow(transformer.shape, choice.kept_layers,
                                                       !encoder_.frozen) +
                       words * factors_.bounds.bytes_per_row,
        .buffers =
            library.exchange +
            (inputs_.precision == Precision::kBf16 ? RoundedBytes(transformer.shape, rows) : 0),
        .recovery_elsewhere = library.snapshots};
    if (on_gpu()) {
      plan.program = kCudaHeadroom;
      return plan;
    }
    // A copy that is larger than the room for all of them goes to disk whole.
    const int64_t one_copy = library.snapshot_of_shard;
    plan.recovery = std::min(library.snapshots, kMostSnapshotBytes / one_copy * one_copy);
    plan.recovery_elsewhere -= plan.recovery;
    const MemoryEstimate rest = EstimateRest(choice.rows);
    plan.buffers += rest.model + factors_.data.dev.longest_doc * kScoringBytesPerWord +
                    inputs_.threads * kProductBytesPerThread +
                    (workers_ > 1 ? sharing_memory_ * std::min(kLaneBytes, library.values) : 0);
    plan.program = rest.program + rest.corpora + transformer.tokenizer_bytes;
    // Reading the corpora comes first, and gives its memory back.
    plan.program += std::max<int64_t>(0, plan.program + rest.reading - plan.total());
    return plan;
  }

  const PlanInputs& inputs_;
  const MemoryFactors& factors_;
  const ModelSpec& spec_;
  const EncoderSpec& encoder_;
  int workers_;
  int sharing_memory_;
  int batches_per_update_;
};

std::string DescribeParts(const MemoryPlan& plan) {
  return absl::StrJoin(plan.parts(), ", ", [](std::string* out, const auto& part) {
    absl::StrAppend(out, absl::StrReplaceAll(part.first, {{"_", " "}}), " ",
                    FormatMemorySize(part.second));
  });
}

// All on this host, or each on its own. 0 if no number would do.
int WorkersThatFit(const PlanInputs& inputs, int64_t budget, bool on_one_host) {
  for (int workers = inputs.factors.workers + (on_one_host ? 1 : 0); workers <= kMaxWorkers;
       workers += 1 + workers / 64) {
    const Planner planner(inputs, workers, on_one_host ? workers : 1,
                          inputs.exchange.batches_per_update.value_or(workers));
    if (planner.Choose(budget).total() <= budget) return workers;
  }
  return 0;
}

std::string AdviseOnWorkers(const PlanInputs& inputs, int64_t budget) {
  for (const bool on_one_host : {true, false}) {
    const int workers = WorkersThatFit(inputs, budget, on_one_host);
    if (workers == 0) continue;
    return absl::StrCat("or use ", workers, " workers", on_one_host ? "" : " on as many hosts",
                        ", with ", FormatMemorySize(budget),
                        " each: they share the optimizer's state");
  }
  return "no number of workers would fit, since each holds all parameters and a gradient";
}

absl::Status Refuse(const PlanInputs& inputs, const MemoryPlan& least) {
  const std::string budget = FormatMemorySize(least.budget);
  // The corpora take a share of a larger bound.
  const int64_t enough = least.total() + (least.total() - least.budget) / 8;
  return BadInput(
      least.budget_given ? absl::StrCat("--max-memory ", budget, " is too little")
                         : absl::StrCat("only ", budget, " of memory is free for this worker"),
      ": it needs at least ", FormatCount(least.total()), " bytes (", DescribeParts(least), "). ",
      least.budget_given ? "Give --max-memory " : "Free ", FormatMemorySize(enough),
      inputs.factors.bounds.micro_batch > kLeastMicroBatch ? ", or start with a lower --micro-batch"
                                                           : "",
      "; ", AdviseOnWorkers(inputs, least.budget));
}

}  // namespace

int64_t DefaultMicroBatch(bool on_gpu) { return on_gpu ? kGpuMicroBatch : kCpuMicroBatch; }

absl::StatusOr<MemoryPlan> PlanMemory(const PlanInputs& inputs) {
  const int64_t given = inputs.factors.bounds.max_memory;
  const int64_t budget = given > 0 ? given : inputs.free_bytes;
  MemoryPlan plan =
      Planner(inputs, inputs.factors.workers, inputs.sharing_memory, inputs.batches_per_update)
          .Choose(budget > 0 ? budget : INT64_MAX);
  plan.budget = budget;
  plan.budget_given = given > 0;
  const PassBounds& bounds = inputs.factors.bounds;
  plan.shortened = bounds.micro_batch == 0 && plan.choice.rows < DefaultMicroBatch(bounds.on_gpu);
  if (budget > 0 && plan.total() > budget) return Refuse(inputs, plan);
  return plan;
}

void PrintPlan(const MemoryPlan& plan, const MemoryFactors& factors) {
  const bool on_gpu = factors.bounds.on_gpu;
  PrintLine(absl::StrCat("Memory     a worker needs about ", FormatMemorySize(plan.total()),
                         plan.budget == 0
                             ? ""
                             : absl::StrCat(" of ", plan.budget_given ? "" : "the free ",
                                            FormatMemorySize(plan.budget)),
                         on_gpu ? " on its GPU" : ""));
  for (const auto& [name, bytes] : plan.parts()) {
    const bool recovery = std::string_view(name) == "recovery_copy" && plan.recovery_elsewhere > 0;
    PrintLine(absl::StrFormat(
        "           %-16s%7s%s", absl::StrReplaceAll(name, {{"_", " "}}), FormatMemorySize(bytes),
        recovery ? absl::StrCat(", and up to ", FormatMemorySize(plan.recovery_elsewhere),
                                on_gpu ? " on the host and its disk" : " on disk")
                 : ""));
  }
  const int depth = factors.data.spec().transformer()->shape.depth;
  const int again = depth - plan.choice.kept_layers;
  PrintLine(absl::StrCat("Passes     of up to ", FormatCount(plan.choice.rows), " word pieces; ",
                         again > 0 ? FormatCount(again) : "none", " of ",
                         FormatCount(depth, "layer", "layers"), " computed twice to save memory"));
  if (plan.shortened && !plan.budget_given) {
    PrintWarning(
        absl::StrCat("passes are shortened for lack of free memory, which changes the "
                     "result: to repeat this job, give --micro-batch ",
                     plan.choice.rows));
  }
}

}  // namespace peertrain::trainer
