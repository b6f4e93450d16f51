#include "training/memory_estimate.h"

#include <algorithm>

#include "base/status.h"
#include "training/console.h"
#include "training/memory_planner.h"
#include "training/process.h"

namespace peertrain::trainer {
namespace {

// These were measured, and rounded up.
constexpr int64_t kProgramBytes = 40 << 20;
// Shared memory and gRPC's buffers.
constexpr int64_t kPeersBytes = 24 << 20;
// The tokenizer's cache and the reader's buffers.
constexpr int64_t kReaderBytes = 16 << 20;
constexpr int64_t kReadingBytesPerWord = 90;
constexpr int64_t kListingBytesPerVector = 24;
// For each of the three batches that are laid out at a time.
constexpr int64_t kLayoutBytesPerRow = int64_t{3} * 128;
// An epoch is planned at once.
constexpr int64_t kPlanBytesPerPiece = 8;
constexpr int64_t kPlanBytesPerBatch = 200;

// A guess at the libraries of CUDA, which vary with the driver.
constexpr int64_t kCudaHostBytes = int64_t{1} << 30;

// See docs/reliability.md.
constexpr int64_t kSnapshotsOfShard = 4;
constexpr int64_t kCopiesInSnapshot = 3;
// The gathered values, spaCy's tensors, and the files' bytes for the last and the best model.
constexpr int64_t kCopiesForSaving = 5;

int64_t CorporaBytes(const MemoryFactors& factors) {
  const TrainingData& data = factors.data;
  const int64_t budget = CorpusMemoryBytes(factors.bounds.max_memory, factors.training.max_epochs);
  const int64_t words = data.lexicon.table().size();
  int64_t bytes = data.lexicon.bytes() + words * sizeof(int32_t);
  for (const StoredCorpus* corpus : {&data.train, &data.dev}) {
    bytes += std::min(corpus->docs.bytes().size(), budget) + SpillingBytes::kBlockBytes +
             corpus->docs.size() * DocStore::kIndexBytes + words * sizeof(int64_t);
  }
  const int64_t batches = data.train.words / std::max<int64_t>(factors.sizes.mean_batch_words, 1);
  return bytes + data.pieces.all.size() * (sizeof(Piece) + sizeof(int32_t) + kPlanBytesPerPiece) +
         batches * kPlanBytesPerBatch;
}

int64_t FloatsPerRow(const ModelSpec& spec, const HeadSpec& head) {
  if (head.kind == HeadKind::kNer) {
    return int64_t{5 + head.ner.hidden_pieces} * head.ner.hidden_width +
           std::ssize(head.ner.classes);
  }
  if (head.kind == HeadKind::kPretraining) {
    // Only masked words are guessed, which are fewer than a quarter.
    const int64_t outputs = std::max(256 * head.pretraining.characters, 4 * spec.vectors.width);
    return (int64_t{5} * head.pretraining.hidden_width + outputs) / 4;
  }
  if (!head.categorizes() || !head.textcat.has_bow()) return head.labels;
  const BowSpec& bow = head.textcat.bow;
  return int64_t{head.labels} * bow.ngram_size * (bow.overlaps() ? 9 : 1);
}

int64_t KeptBytes(const Pipeline& pipeline) {
  int64_t bytes = 0;
  for (const auto& [path, content] : *pipeline.kept) bytes += std::ssize(content);
  return bytes;
}

// A bag of words is saved with all its zeros, as a tensor and as a file. The kept files stay in
// memory.
int64_t SavedExtraBytes(const Pipeline& pipeline) {
  int64_t bytes = 0;
  for (const HeadSpec& head : pipeline.layout.spec.heads) {
    if (!head.categorizes() || !head.textcat.has_bow()) continue;
    bytes += 2 * sizeof(float) * head.labels * head.textcat.bow.length;
  }
  return bytes + KeptBytes(pipeline);
}

// Rank 0 also holds a whole one for a checkpoint.
int64_t SnapshotsBytes(int64_t whole, int owners) {
  return owners == 1 ? 2 * whole : whole + kSnapshotsOfShard * whole / owners;
}

int64_t ModelBytes(const MemoryFactors& factors) {
  const int64_t values = factors.parameters * sizeof(float);
  const int64_t snapshots = SnapshotsBytes(kCopiesInSnapshot * values, factors.workers);
  return (factors.bounds.on_gpu ? values : factors.library_bytes) +
         std::min(snapshots, kMostSnapshotBytes) + kCopiesForSaving * values +
         SavedExtraBytes(factors.data.pipeline);
}

// A size schedule may go on growing after the first epoch.
int64_t LargestBatchRows(const MemoryFactors& factors) {
  const BatcherConfig& batcher = factors.training.batcher;
  const StoredCorpus& corpus = factors.data.train;
  const double doc_words = static_cast<double>(corpus.words) / factors.data.pieces.all.size();
  const double size = LargestSize(batcher) * (1 + batcher.tolerance);
  const double words = batcher.kind == BatcherConfig::Kind::kSequence ? size * doc_words : size;
  const double rows =
      std::min<double>(words, corpus.words) * (1 + factors.sizes.margin / doc_words);
  return std::max(factors.sizes.largest_batch, static_cast<int64_t>(rows));
}

int64_t BatchesBytes(const MemoryFactors& factors) {
  const int64_t batch_rows = LargestBatchRows(factors);
  const int64_t limit = PassRows(factors.bounds);
  const int64_t pass_rows =
      limit == 0 ? batch_rows : std::min(batch_rows, std::max(limit, factors.sizes.least));
  // Working memory grows by a quarter at a time.
  const int64_t passes =
      factors.bounds.on_gpu ? 0 : pass_rows * factors.bounds.bytes_per_row * 5 / 4;
  return passes + batch_rows * kLayoutBytesPerRow +
         factors.data.dev.longest_doc * kScoringBytesPerWord;
}

int64_t ReadingBytes(const MemoryFactors& factors) {
  const auto reading = [](const CorpusSummary& corpus) {
    return corpus.reader_bytes + kReadingBytesPerWord * corpus.longest_doc;
  };
  const Pipeline& pipeline = factors.data.pipeline;
  const int64_t vector_words = pipeline.vectors != nullptr ? pipeline.vectors->keys() : 0;
  // The lexicon's tables are copied as they grow.
  return kReaderBytes + factors.data.lexicon.bytes() + KeptBytes(pipeline) +
         std::max({reading(factors.data.train), reading(factors.data.dev),
                   vector_words * kListingBytesPerVector});
}

}  // namespace

int64_t BytesPerRow(const ModelSpec& spec) {
  int64_t floats = 0;
  for (const EncoderSpec& encoder : spec.encoders) {
    floats += (2 * std::ssize(encoder.rows) + 5 + int64_t{3} * encoder.depth) * encoder.width;
    // On the host too, for each batch that is laid out.
    if (encoder.static_vectors) floats += 3 * encoder.width + 4 * spec.vectors.width;
  }
  for (const HeadSpec& head : spec.heads) floats += FloatsPerRow(spec, head);
  return sizeof(float) * floats;
}

int64_t CountParameters(const Model& model) {
  int64_t count = 0;
  for (const ParamSpec& param : model.params()) count += param.size();
  return count;
}

LibraryMemory MemoryOfLibrary(const Model& model, const ModeOptions& exchange,
                              const OptimizerConfig& optimizer, int workers, int quorum,
                              int64_t named_rows) {
  const int64_t all = CountParameters(model) * sizeof(float);
  int64_t trained = 0;
  // Of one batch's gradient: the tables' named rows, and all else.
  int64_t packed = 0;
  int64_t dense = 0;
  for (const ParamSpec& param : model.params()) {
    if (param.options.frozen) continue;
    const int64_t row_bytes = param.cols() * sizeof(float);
    trained += param.rows() * row_bytes;
    if (param.options.row_transport) {
      packed += std::min(param.rows(), named_rows) * row_bytes;
    } else {
      dense += param.rows() * row_bytes;
    }
  }
  const bool peers = workers > 1;
  const bool rounds = quorum > workers;
  const bool runs_ahead = exchange.StalenessInUse().has_value();
  const int owners = exchange.OwnersAmong(workers);
  const int64_t shard = trained / owners;
  int gradients = peers && (rounds || runs_ahead) ? 2 : 1;
  if (peers && exchange.mode == Mode::kStale) {
    gradients = std::max(2, *exchange.StalenessInUse() + 1);
  }
  const int state = optimizer.adam ? 2 : 0;
  const int averages = optimizer.use_averages ? 1 : 0;
  LibraryMemory memory{
      .values = all + (runs_ahead || exchange.wire != Wire::kFp32 ? shard : 0),
      .gradients = gradients * all + (peers && exchange.wire == Wire::kInt8 ? all : 0),
      .optimizer = (state + averages) * shard + averages * trained,
      .exchange = gradients * packed + (workers - 1) * (dense + packed) / owners +
                  (rounds || exchange.mode == Mode::kAsync ? shard : 0),
      .snapshots = SnapshotsBytes((1 + state + averages) * trained, owners),
      .snapshot_of_shard = std::max<int64_t>((1 + state + averages) * shard, 1)};
  if (exchange.mode == Mode::kLocal) {
    // The worker's own copy, its change, and the optimizer's state for all of it.
    memory.values += all;
    memory.gradients += all;
    memory.optimizer += state * (trained - shard);
  }
  return memory;
}

int64_t MemoryEstimate::total() const {
  return program + corpora + std::max(model + batches, reading);
}

std::string MemoryEstimate::Describe() const {
  const std::string rest = reading > model + batches
                               ? "reading " + FormatMemorySize(reading)
                               : absl::StrCat("model ", FormatMemorySize(model), ", batches ",
                                              FormatMemorySize(batches));
  return absl::StrCat("about ", FormatMemorySize(total()), " (program ", FormatMemorySize(program),
                      ", corpora ", FormatMemorySize(corpora), ", ", rest, ")");
}

MemoryEstimate EstimateMemory(const MemoryFactors& factors) {
  return {.program = kProgramBytes + (factors.workers > 1 ? kPeersBytes : 0) +
                     (factors.bounds.on_gpu ? kCudaHostBytes : 0),
          .corpora = CorporaBytes(factors),
          .model = ModelBytes(factors),
          .batches = BatchesBytes(factors),
          .reading = ReadingBytes(factors)};
}

absl::Status CheckMemoryBound(const MemoryFactors& factors) {
  const int64_t given = factors.bounds.max_memory;
  if (given == 0) return absl::OkStatus();
  // A larger bound takes larger shares, but always less than it adds.
  MemoryFactors tried = factors;
  int64_t& bound = tried.bounds.max_memory;
  while (EstimateMemory(tried).total() > bound) {
    bound = ParseMemorySize(FormatMemorySize(EstimateMemory(tried).total())).value_or(INT64_MAX);
  }
  if (bound == given) return absl::OkStatus();
  return BadInput("--max-memory ", FormatMemorySize(given), " is too little: a worker needs ",
                  EstimateMemory(tried).Describe(), ". Give --max-memory ", FormatMemorySize(bound),
                  " or more");
}

void PrintMemory(const MemoryFactors& factors) {
  const int64_t bound = factors.bounds.max_memory;
  if (factors.plan) {
    PrintPlan(*factors.plan, factors);
  } else if (bound > 0) {
    PrintLine(absl::StrCat("Memory     a worker needs ", EstimateMemory(factors).Describe(), " of ",
                           FormatMemorySize(bound)));
    const auto peak = static_cast<int64_t>(PeakResidentMegabytes()) << 20;
    // With vectors, the peak includes their pages, which the host shares and can drop.
    if (peak > bound && factors.data.pipeline.vectors == nullptr) {
      PrintWarning(absl::StrCat("starting took ", FormatMemorySize(peak),
                                ", which is over --max-memory: split the corpus's largest file"));
    }
  }
  int64_t on_disk = 0;
  std::string folder;
  for (const StoredCorpus* corpus : {&factors.data.train, &factors.data.dev}) {
    const SpillingBytes& bytes = corpus->docs.bytes();
    if (bytes.folder().empty()) continue;
    on_disk += bytes.size();
    folder = bytes.folder();
  }
  if (folder.empty()) return;
  PrintLine(absl::StrCat("Streaming  ", FormatBytes(on_disk), " of documents from ", folder));
  if (IsInMemory(folder)) {
    PrintWarning(folder + " is itself memory: set TMPDIR to a folder on a disk");
  }
}

}  // namespace peertrain::trainer
