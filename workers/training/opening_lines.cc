#include "training/opening_lines.h"

#include <cstdlib>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "training/console.h"
#include "training/output_check.h"

namespace peertrain::trainer {
namespace {

void PrintWorkers(const Worker& worker) {
  for (const WorkerInfo& info : worker.workers()) {
    const std::string threads =
        worker.device().is_gpu() ? "" : FormatCount(info.threads, "thread", "threads") + ", ";
    PrintLine(absl::StrFormat("Worker %-3d %s on %s, %sshard of %s", info.rank, info.device,
                              info.host, threads, FormatBytes(info.shard_bytes)));
  }
}

void PrintDevice(const WorkerDevice& device, const TrainOptions& options, const PassSizes& sizes,
                 int64_t reserved_bytes) {
  if (!device.is_gpu()) {
    PrintLine("GPU        not used: " + device.why_cpu());
    if (!options.compute.graphs) PrintWarning("--no-graphs has no effect on the CPU");
    return;
  }
  PrintLine(absl::StrFormat("GPU        %s, graphs %s, %s reserved for micro-batches of %s words",
                            NameOf(options.compute.precision),
                            options.compute.graphs ? "on" : "off", FormatBytes(reserved_bytes),
                            FormatCount(sizes.largest)));
  if (!device.warning().empty()) PrintWarning(device.warning());
}

void PrintModel(int64_t count) {
  PrintLine(absl::StrCat("Model      ", FormatCount(count), " parameters, ",
                         FormatBytes(count * sizeof(float))));
}

void PrintCuts(const TrainingData& data, const PassSizes& sizes) {
  // A transformer's passes are told of with its memory.
  const int64_t cut =
      data.spec().transformer() ? 0 : CountCutForPasses(data.train.docs, data.pieces, sizes);
  if (cut > 0) {
    PrintLine(absl::StrCat("Passes     ", FormatCount(cut, "document", "documents"),
                           " computed in parts of up to ", FormatCount(sizes.most_for_doc()),
                           " words, to save memory"));
  }
  if (cut + data.pieces.cut_docs > 0 && data.spec().categorizes()) {
    PrintWarning(absl::StrCat(
        "each part of a document that is cut must show its categories by itself: to keep "
        "documents whole, raise ",
        cut > 0 ? "--max-memory or --micro-batch" : "the batch size or max_length"));
  }
}

void PrintWordDropout(bool suits, bool turned_off) {
  if (suits && !turned_off) {
    PrintLine("Dropout    also hides rare words at times (--no-word-dropout keeps them)");
  } else if (!suits && turned_off) {
    PrintWarning(
        "--no-word-dropout has no effect: words are hidden only from an NER's new tok2vec, and "
        "only when training.dropout is above 0");
  }
}

void PrintUpdates(const Worker& worker, const ModeOptions& exchange, const BatchPlan& plan,
                  double rate_scale) {
  PrintLine("Mode       " + exchange.Describe());
  const int quorum = worker.batches_per_update();
  const int workers = std::ssize(worker.workers());
  std::string line = "Updates    " + FormatCount(quorum, "batch each", "batches each");
  if (rate_scale != 1) {
    absl::StrAppendFormat(&line, "; Adam's rate is multiplied by %.3g (--no-scale-lr keeps it)",
                          rate_scale);
  }
  PrintLine(line);
  if (exchange.owners > workers) {
    PrintWarning(absl::StrCat("--owners ", *exchange.owners, " has no effect on a job of ",
                              FormatCount(workers, "worker", "workers")));
  }
  if (exchange.InLockstep() && quorum % workers != 0) {
    PrintWarning(absl::StrFormat(
        "--batches-per-update %d leaves %d of %d workers idle in an update's last round: a "
        "multiple of %d keeps all busy",
        quorum, workers - quorum % workers, workers, workers));
  }
  if (quorum > 1 && plan.batches() && *plan.batches() <= quorum) {
    const char* flag = exchange.mode == Mode::kLocal ? "--local-steps" : "--batches-per-update";
    PrintWarning(absl::StrCat("the whole job is one update of ",
                              FormatCount(*plan.batches(), "batch", "batches"), ": lower ", flag,
                              ", or train for longer"));
  }
}

void PrintRecovery(const TrainOptions& options, const JobRecord& record, bool inherited) {
  const std::string& address = options.placement.coordinator;
  // Rank 0 has said how other hosts reach a coordinator of its own.
  if (!address.empty() && !options.placement.served_by_rank_zero) {
    // Credentials that were named by the user lie elsewhere than in the launcher's own folder.
    const bool named = !options.placement.credentials.empty() &&
                       !options.placement.credentials.starts_with("/tmp/peertrain-");
    PrintLine(absl::StrCat("Address    ", address, "; to add workers: peertrain-launch --join ",
                           address, named ? " --credentials FILE" : "",
                           options.placement.insecure ? " --insecure" : "", " --workers N"));
  } else if (address.empty() &&
             (options.recovery.snapshot_seconds || !options.recovery.snapshots)) {
    PrintWarning("--snapshot-every and --no-snapshots have no effect on a worker without peers");
  }
  if (options.recovery.start != Recovery::Start::kResume) return;
  PrintLine(inherited ? "Resumed    from batch " + FormatCount(record.restarted_at())
                      : absl::StrCat("Resumed    from the beginning: ", options.output,
                                     " has no checkpoint"));
  const std::filesystem::path best = std::filesystem::path(options.output) / kBestModel;
  if (std::error_code ignored;
      record.state().best.exists() && !std::filesystem::exists(best, ignored)) {
    PrintWarning(absl::StrCat(best.string(),
                              " is missing, and is written again only if its score is reached: "
                              "copy the whole output folder to keep it"));
  }
}

void PrintSettings(const Config& config, const TrainOptions& options) {
  for (const std::string& warning : config.warnings) PrintWarning(warning);
  if (const char* text = std::getenv("SPACY_CONFIG_OVERRIDES"); text != nullptr && *text != '\0') {
    PrintWarning("SPACY_CONFIG_OVERRIDES is not read: give its overrides on the command line");
  }
  const TransformerSpec* transformer = config.layout.spec.transformer();
  if (transformer && transformer->mixed_precision &&
      options.compute.precision != Precision::kBf16) {
    PrintWarning("mixed_precision is not used: it takes --precision bf16, or a GPU that has bf16");
  }
  if (options.output.empty()) PrintWarning("nothing will be saved: give --output DIR to keep it");
  if (options.verbosity == 0) return;
  for (const auto& [path, value] : config.values) {
    PrintLine(absl::StrCat("Setting    ", path, " = ", value));
  }
}

}  // namespace

void PrintOpeningLines(const TrainingParts& parts, const Setup& setup) {
  PrintWorkers(parts.worker);
  PrintDevice(parts.worker.device(), parts.options, parts.pass_sizes, setup.reserved_gpu_bytes);
  PrintModel(setup.parameters);
  PrintData(parts.data, parts.config.training);
  PrintCuts(parts.data, parts.pass_sizes);
  PrintWordDropout(setup.suits_word_dropout, parts.options.no_word_dropout);
  PrintUpdates(parts.worker, parts.options.exchange, parts.plan, parts.rate_scale);
  PrintRecovery(parts.options, parts.record, setup.inherited);
  PrintSettings(parts.config, parts.options);
}

}  // namespace peertrain::trainer
