#include "gpu_check/training_run.h"

#include <algorithm>
#include <chrono>
#include <cmath>

namespace peertrain::gpu_check {
namespace {

using trainer::Doc;

constexpr float kDropout = 0.1f;

std::string Megabytes(int64_t bytes) { return std::to_string(bytes >> 20) + " MiB"; }

}  // namespace

TrainingRun::TrainingRun(const FirstGpu& gpu, const Workload& workload,
                         trainer::Precision precision, bool graphs)
    : workload_(workload),
      device_(gpu.MakeLayersDevice(precision, graphs)),
      ner_(*device_, workload.spec.With(trainer::synthetic::Classes()), words_, model_),
      worker_(gpu.MakeLibraryDevice(), model_, workload.learn_rate) {
  for (int i = 0; i < workload.docs; ++i) {
    const auto extra = static_cast<int>(Random(0).Below(i, workload.doc_words + 1));
    docs_.push_back(trainer::synthetic::MakeDoc(workload.doc_words / 2 + extra, Random(1).Fork(i)));
  }
}

std::string TrainingRun::failure() const {
  for (const std::string& failure : {worker_.failure(), device_->failure()}) {
    if (!failure.empty()) return failure;
  }
  return failure_;
}

std::vector<const Doc*> TrainingRun::DocsOf(int64_t batch) const {
  std::vector<const Doc*> docs(batch_docs_);
  for (int i = 0; i < batch_docs_; ++i) docs[i] = &docs_[(batch * batch_docs_ + i) % docs_.size()];
  return docs;
}

void TrainingRun::UseBatchesOf(int words) {
  if (!failure().empty()) return;
  batch_docs_ = (words + workload_.doc_words / 2) / workload_.doc_words;
  int64_t most_rows = 0;
  for (int64_t batch = 0; batch < std::ssize(docs_); ++batch) {
    int64_t rows = ner_.margin();
    for (const Doc* doc : DocsOf(batch)) rows += ner_.RowsOf(std::ssize(doc->words));
    most_rows = std::max(most_rows, rows);
  }
  const trainer::GpuMemory memory = device_->Rehearse([&] { ner_.Rehearse(most_rows); });
  if (memory.needed_bytes > memory.available_bytes) {
    failure_ = "batches of " + std::to_string(words) + " words need " +
               Megabytes(memory.needed_bytes) + ", but the GPU has only " +
               Megabytes(memory.available_bytes) + " free: stop the other programs that use it";
    return;
  }
  device_->ReserveUploads(ner_.UploadBytes(most_rows));
  LayOutNext();
}

void TrainingRun::LayOutNext() {
  const std::vector<const Doc*> docs = DocsOf(next_batch_);
  ner_.LayOut(docs, Random(2).Fork(next_batch_++), layout_);
  layout_words_ = 0;
  for (const Doc* doc : docs) layout_words_ += std::ssize(doc->words);
}

TrainingRun::Totals TrainingRun::Train(int64_t batches, double seconds) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  const double busy_before = device_->busy_seconds();
  Totals totals;
  while ((totals.batches < batches || totals.seconds < seconds) && failure().empty()) {
    worker_.BeginBatch();
    ner_.Train(layout_, kDropout, worker_);
    worker_.PushAll();
    ++totals.batches;
    totals.words += layout_words_;
    LayOutNext();  // While the GPU computes.
    ner_.UploadAhead(layout_);
    totals.loss += ner_.TakeLoss();
    if (!worker_.Step() || !std::isfinite(totals.loss)) {
      failure_ = "the loss or a gradient is not finite";
    }
    totals.seconds = std::chrono::duration<double>(Clock::now() - start).count();
  }
  totals.busy_seconds = device_->busy_seconds() - busy_before;
  return totals;
}

}  // namespace peertrain::gpu_check
