#include "training/inheritance.h"

#include <algorithm>
#include <string>

#include "absl/strings/numbers.h"
#include "base/status.h"
#include "training/memory_bound.h"

namespace peertrain::trainer {
namespace {

constexpr char kPrecisionFact[] = "--precision";
constexpr char kMicroBatchFact[] = "--micro-batch";
constexpr char kMaxMemoryFact[] = "--max-memory";

std::string FactOf(const Heritage& heritage, const char* name) {
  const auto found = heritage.facts.find(name);
  return found == heritage.facts.end() ? std::string() : found->second;
}

int64_t FirstBound(const Heritage& heritage) {
  return ParseMemorySize(FactOf(heritage, kMaxMemoryFact)).value_or(0);
}

}  // namespace

absl::Status TakeOn(const Heritage& heritage, TrainOptions& options) {
  const auto* precision =
      std::ranges::find(kPrecisions, FactOf(heritage, kPrecisionFact),
                        [](Precision known) -> std::string { return NameOf(known); });
  int micro_batch = 0;
  if (precision == std::end(kPrecisions) ||
      !absl::SimpleAtoi(FactOf(heritage, kMicroBatchFact), &micro_batch) || micro_batch < 0) {
    return BadInput("the job was not started by this `peertrain train`: use the program that did");
  }
  if (options.placement.threads_by_default) options.placement.threads = heritage.threads;
  if (!options.precision_given) options.compute.precision = *precision;
  if (options.micro_batch == 0) options.micro_batch = micro_batch;
  if (options.max_memory == 0) options.max_memory = FirstBound(heritage);
  return absl::OkStatus();
}

void KeepWithJob(const MemoryPlan& plan, const std::optional<Heritage>& heritage,
                 TrainOptions& options) {
  options.micro_batch = static_cast<int>(plan.choice.rows);
  if (heritage) options.max_memory = FirstBound(*heritage);
}

int Quorum(const TrainOptions& options, const std::optional<Heritage>& heritage) {
  const ModeOptions& exchange = options.exchange;
  if (exchange.batches_per_update) return *exchange.batches_per_update;
  if (!heritage) return options.placement.workers;
  return exchange.mode == Mode::kLocal ? heritage->workers : heritage->batches_per_update;
}

void SetArithmeticFacts(const TrainOptions& options, Model& model, Recovery& recovery) {
  model.SetFact(kPrecisionFact, NameOf(options.compute.precision));
  model.SetFact(kMicroBatchFact, absl::StrCat(options.micro_batch));
  if (options.max_memory > 0) model.SetFact(kMaxMemoryFact, FormatMemorySize(options.max_memory));
  recovery.inexact_facts = {kPrecisionFact, kMicroBatchFact, kMaxMemoryFact};
}

}  // namespace peertrain::trainer
