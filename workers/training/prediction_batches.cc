#include "training/prediction_batches.h"

#include <algorithm>

namespace peertrain::trainer {
namespace {

// Enough for GEMMs at full speed, and few enough to share a small dev set.
constexpr int64_t kCpuBatchWords = 1000;
constexpr int64_t kGpuBatchWords = 10000;

}  // namespace

std::vector<PredictionBatch> CutForPrediction(std::span<const Doc> docs, bool on_gpu) {
  const int64_t most_words = on_gpu ? kGpuBatchWords : kCpuBatchWords;
  std::vector<PredictionBatch> batches;
  for (size_t place = 0; place < docs.size(); ++place) {
    const int64_t words = std::ssize(docs[place].words);
    if (words == 0) continue;
    if (batches.empty() || batches.back().words + words > most_words) batches.emplace_back();
    batches.back().docs.push_back(&docs[place]);
    batches.back().places.push_back(place);
    batches.back().words += words;
  }
  return batches;
}

std::vector<PredictionBatch> ShareOf(std::vector<PredictionBatch> batches, int rank, int workers) {
  std::stable_sort(batches.begin(), batches.end(),
                   [](const auto& a, const auto& b) { return a.words > b.words; });
  std::vector<int64_t> loads(workers);
  std::vector<PredictionBatch> share;
  for (PredictionBatch& batch : batches) {
    const auto lightest = std::min_element(loads.begin(), loads.end());
    *lightest += batch.words;
    if (lightest - loads.begin() == rank) share.push_back(std::move(batch));
  }
  return share;
}

}  // namespace peertrain::trainer
