#include "inspection/check.h"

#include "base/status.h"
#include "inspection/label_tables.h"
#include "inspection/overlap.h"
#include "training/console.h"
#include "training/memory_estimate.h"
#include "training/memory_planner.h"
#include "training/process.h"
#include "training/starting_point.h"

namespace peertrain::trainer {
namespace {

// Any two corpora share a "Thanks!" or two.
constexpr double kHarmlessOverlap = 0.01;

std::string DescribeRepeats(const Repeats& repeats, const char* corpus) {
  std::string count = FormatCount(repeats.docs, "document", "documents");
  if (repeats.docs == 0) return count;
  return absl::StrCat(count, "; the first is ", corpus, "'s no. ", FormatCount(repeats.first),
                      ", which is train's no. ", FormatCount(repeats.original));
}

absl::Status PrintOverlap(const TrainingData& data) {
  ASSIGN_OR_RETURN(const Overlap overlap, FindOverlap(data.train.docs, data.dev.docs));
  PrintLine("Overlap    in both dev and train: " + DescribeRepeats(overlap.dev_in_train, "dev"));
  PrintLine("           repeated in train: " + DescribeRepeats(overlap.within_train, "train"));
  if (overlap.conflicting.docs > 0) {
    PrintLine("           repeated with other annotation: " +
              DescribeRepeats(overlap.conflicting, "train"));
  }
  if (overlap.dev_in_train.words > kHarmlessOverlap * data.dev.words) {
    PrintWarning(absl::StrCat(FormatShare(overlap.dev_in_train.words, data.dev.words),
                              " of the dev data's words are in documents that train has too, so ",
                              "the scores will be too high: remove those from one of the two"));
  }
  return absl::OkStatus();
}

void PrintNeeds(const MemoryFactors& factors) {
  PrintLine(absl::StrCat("Model      ", FormatCount(factors.parameters), " parameters"));
  const MemoryEstimate estimate = EstimateMemory(factors);
  if (factors.plan) {
    PrintPlan(*factors.plan, factors);
  } else {
    PrintLine(absl::StrCat(
        "Memory     ",
        factors.workers == 1 ? "a worker" : absl::StrCat("each of ", factors.workers, " workers"),
        " needs ", estimate.Describe()));
  }
  const int64_t total = (factors.plan ? factors.plan->total() : estimate.total()) * factors.workers;
  if (total > HostMemoryBytes()) {
    PrintWarning(absl::StrCat("the job may need ", FormatMemorySize(total), ", and this host has ",
                              FormatMemorySize(HostMemoryBytes()),
                              ": give --max-memory, or put fewer workers on a host"));
  }
}

absl::Status ReportOnJob(const Config& config, const MemoryFactors& memory) {
  const TrainingData& data = memory.data;
  for (const std::string& warning : config.warnings) PrintWarning(warning);
  PrintData(data, config.training);
  RETURN_IF_ERROR(PrintOverlap(data));
  PrintNeeds(memory);
  PrintLabelTables(data.pipeline.labels, config.training.train.options, data.train, data.dev);
  return absl::OkStatus();
}

absl::Status Conclude(const char* verdict, bool strict) {
  const std::string warnings = FormatCount(WarningsPrinted(), "warning", "warnings");
  if (strict && WarningsPrinted() > 0) return BadInput(warnings, ", and --strict allows none");
  PrintLine(absl::StrCat(verdict, ", with ", warnings, "."));
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckJob(TrainOptions options, bool strict) {
  options.placement.gpus = "none";
  options.placement.local_workers = options.placement.workers;
  options.instead_of_training = ReportOnJob;
  RETURN_IF_ERROR(Train(std::move(options)));
  return Conclude("\nReady to train", strict);
}

absl::Status CheckConfig(const TrainOptions& options, bool strict) {
  const auto load = options.pretrain ? LoadPretrainingConfig : LoadConfig;
  ASSIGN_OR_RETURN(const Config config, load(options.config_file, options.overrides));
  RETURN_IF_ERROR(LoadStartingPoint(config, options.tokenizer).status());
  for (const std::string& warning : config.warnings) PrintWarning(warning);
  return Conclude("The config is supported", strict);
}

}  // namespace peertrain::trainer
