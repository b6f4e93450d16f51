#include "training/prediction_batches.h"

#include <algorithm>

#include "base/status.h"

namespace peertrain::trainer {
namespace {

// Enough for GEMMs at full speed, and few enough to share a small dev set.
constexpr int64_t kCpuBatchWords = 1000;
constexpr int64_t kGpuBatchWords = 10000;

std::vector<DocRun> CutRuns(std::span<const int32_t> lengths, bool on_gpu) {
  const int64_t most_words = on_gpu ? kGpuBatchWords : kCpuBatchWords;
  std::vector<DocRun> runs;
  for (size_t doc = 0; doc < lengths.size(); ++doc) {
    if (lengths[doc] == 0) continue;
    if (runs.empty() || runs.back().words + lengths[doc] > most_words) runs.push_back({doc});
    runs.back().end = doc + 1;
    runs.back().words += lengths[doc];
  }
  return runs;
}

}  // namespace

std::vector<PredictionBatch> CutForPrediction(std::span<const Doc> docs, bool on_gpu) {
  std::vector<int32_t> lengths;
  lengths.reserve(docs.size());
  for (const Doc& doc : docs) lengths.push_back(static_cast<int32_t>(doc.words.size()));
  std::vector<PredictionBatch> batches;
  for (const DocRun& run : CutRuns(lengths, on_gpu)) {
    PredictionBatch& batch = batches.emplace_back();
    batch.words = run.words;
    for (size_t place = run.begin; place < run.end; ++place) {
      if (lengths[place] == 0) continue;
      batch.docs.push_back(&docs[place]);
      batch.places.push_back(place);
    }
  }
  return batches;
}

std::vector<DocRun> ShareOf(std::span<const int32_t> lengths, bool on_gpu, int rank, int workers) {
  std::vector<DocRun> runs = CutRuns(lengths, on_gpu);
  std::stable_sort(runs.begin(), runs.end(),
                   [](const DocRun& a, const DocRun& b) { return a.words > b.words; });
  std::vector<int64_t> loads(workers);
  std::vector<DocRun> share;
  for (const DocRun& run : runs) {
    const auto lightest = std::min_element(loads.begin(), loads.end());
    *lightest += run.words;
    if (lightest - loads.begin() == rank) share.push_back(run);
  }
  return share;
}

std::vector<const Doc*> ScoringBatch::DocPointers() const {
  std::vector<const Doc*> pointers;
  pointers.reserve(docs.size());
  for (const Doc& doc : docs) pointers.push_back(&doc);
  return pointers;
}

absl::StatusOr<ScoringBatch> ReadForScoring(const DocStore& store, DocRun run) {
  ScoringBatch batch;
  for (size_t doc = run.begin; doc < run.end; ++doc) {
    ASSIGN_OR_RETURN(batch.docs.emplace_back(), store.Read(store.Whole(doc)));
    ASSIGN_OR_RETURN(batch.references.emplace_back(), store.ReadReference(doc));
  }
  return batch;
}

}  // namespace peertrain::trainer
