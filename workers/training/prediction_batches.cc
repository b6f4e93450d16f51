#include "training/prediction_batches.h"

#include <algorithm>

namespace peertrain::trainer {
namespace {

// Enough for GEMMs at full speed, and few enough to share a small dev set.
constexpr int64_t kBatchWords = 1000;

}  // namespace

std::vector<PredictionBatch> CutForPrediction(std::span<const Doc> docs) {
  std::vector<PredictionBatch> batches;
  for (size_t place = 0; place < docs.size(); ++place) {
    const int64_t words = std::ssize(docs[place].words);
    if (words == 0) continue;
    if (batches.empty() || batches.back().words + words > kBatchWords) batches.emplace_back();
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
