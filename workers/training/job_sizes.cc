#include "training/job_sizes.h"

#include <algorithm>

#include "base/status.h"
#include "components/size_buckets.h"
#include "nn/cpu/cpu_device.h"
#include "training/console.h"
#include "training/memory_planner.h"
#include "training/process.h"

namespace peertrain::trainer {
namespace {

Model DeclareParameters(const TrainingData& data) {
  CpuDevice idle(ReferenceKernels(), 1);
  Model model;
  const PipelineModel network(idle, data.spec(), data.lexicon.table(), model,
                              {.row_transport = true});
  return model;
}

// Only what cannot work is refused: a worker holds at least the values and their gradient.
absl::Status CheckFitsInMemory(const Model& model, const std::string& config_file) {
  const int64_t bytes = 2 * CountParameters(model) * sizeof(float);
  if (bytes <= HostMemoryBytes()) return absl::OkStatus();
  return BadInput(config_file, ": the model needs over ", FormatBytes(bytes),
                  " on each worker, and this host has ", FormatBytes(HostMemoryBytes()),
                  ": lower its rows or width");
}

int64_t FreeForWorker(const TrainOptions& options, const LayersDevice& layers) {
  // A report may be on a job that is meant for other machines.
  if (options.instead_of_training) return 0;
  if (layers.gpu() != nullptr) return layers.gpu()->Rehearse([] {}).available_bytes;
  // Those who start the job take their memory once all have joined. Later, the others have theirs.
  const Placement& placement = options.placement;
  const int sharers = placement.arrival == Arrival::kReplacement ? 1 : placement.local_workers;
  return FreeHostBytes() / sharers + ResidentBytes();
}

PassSizes SizeTransformerPasses(const TrainingData& data, int64_t micro_batch, bool on_gpu,
                                BatchPlan& batches) {
  const ModelSpec& spec = data.spec();
  // A categorizer learns from whole documents. No others are cut shorter than a span.
  const int64_t uncut = spec.categorizes()
                            ? std::ranges::max(data.pieces.lengths)
                            : std::min(spec.transformer()->window, spec.transformer()->most_pieces);
  return SizePasses(batches, data.pieces, spec.margin(), micro_batch, on_gpu,
                    uncut + int64_t{kMarginsOfPiece} * spec.margin());
}

}  // namespace

absl::StatusOr<MemoryFactors> SizeJob(const TrainOptions& options, const TrainingConfig& training,
                                      const TrainingData& data, const LayersDevice& layers,
                                      int batches_per_update, BatchPlan& batches) {
  const ModelSpec& spec = data.spec();
  const bool on_gpu = layers.gpu() != nullptr;
  const int workers = options.placement.workers;
  const Model model = DeclareParameters(data);
  MemoryFactors job{.data = data,
                    .training = training,
                    .bounds = {.max_memory = options.max_memory,
                               .micro_batch = options.micro_batch,
                               .bytes_per_row = BytesPerRow(spec),
                               .on_gpu = on_gpu,
                               .learns_from_whole_docs = spec.categorizes()},
                    .parameters = CountParameters(model),
                    .library_bytes = MemoryOfLibrary(model, options.exchange, training.optimizer,
                                                     workers, batches_per_update)
                                         .on_device(),
                    .workers = workers};
  if (spec.transformer() == nullptr) {
    job.sizes = SizePasses(batches, data.pieces, spec.margin(), PassRows(job.bounds), on_gpu);
    RETURN_IF_ERROR(CheckFitsInMemory(model, options.config_file));
    RETURN_IF_ERROR(CheckMemoryBound(job));
    return job;
  }
  job.sizes = SizeTransformerPasses(data, DefaultMicroBatch(on_gpu), on_gpu, batches);
  ASSIGN_OR_RETURN(job.plan, PlanMemory({.factors = job,
                                         .model = model,
                                         .exchange = options.exchange,
                                         .precision = options.compute.precision,
                                         .threads = options.placement.threads,
                                         .sharing_memory = options.placement.shared_memory
                                                               ? options.placement.local_workers
                                                               : 1,
                                         .batches_per_update = batches_per_update,
                                         .free_bytes = FreeForWorker(options, layers)}));
  job.bounds.micro_batch = job.plan->choice.rows;
  job.sizes = SizeTransformerPasses(data, job.bounds.micro_batch, on_gpu, batches);
  return job;
}

ModelOptions ModelOptionsFor(const MemoryFactors& job, int threads) {
  ModelOptions options{.row_transport = true,
                       .slice_rows = ModelOptions::kCachedSliceRows * threads};
  if (job.plan) {
    options.slice_rows = ModelOptions::kTransformerSliceRows;
    options.transformer = job.plan->choice;
  }
  if (job.bounds.on_gpu) options.slice_rows = PaddedRows(job.sizes.largest);
  return options;
}

}  // namespace peertrain::trainer
