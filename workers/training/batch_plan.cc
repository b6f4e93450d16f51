#include "training/batch_plan.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/check.h"
#include "peertrain/random.h"

namespace peertrain::trainer {
namespace {

// The least updates in a window. Sorted neighbours differ by about the window's range of costs
// divided by its size, so that waiting takes a few percent even with an outlier at either end.
constexpr size_t kWindowUpdates = 32;

// Counting ahead may visit this many documents, and a few more for each word of the corpus, so
// that it never takes long beside reading the corpus.
constexpr int64_t kCountingVisits = 2'000'000;
constexpr int64_t kCountingVisitsPerWord = 4;

// The least documents between two marks, so that a tiny corpus does not leave one for each epoch.
constexpr int64_t kVisitsBetweenMarks = 1 << 15;

std::vector<int32_t> InOrder(size_t count) {
  std::vector<int32_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

// std::shuffle differs between standard libraries.
std::vector<int32_t> Shuffled(size_t count, Random random) {
  std::vector<int32_t> order = InOrder(count);
  for (size_t i = count; i > 1; --i) std::swap(order[i - 1], order[random.Below(i, i)]);
  return order;
}

int64_t CountWords(const DocIndices& docs, std::span<const int32_t> lengths) {
  int64_t words = 0;
  for (const int32_t doc : docs) words += lengths[doc];
  return words;
}

// An order in which each run of `group` items holds neighbours by cost, and the runs are shuffled.
std::vector<int32_t> GroupByCost(const std::vector<int64_t>& costs, size_t group, Random random) {
  std::vector<int32_t> sorted = InOrder(costs.size());
  std::stable_sort(sorted.begin(), sorted.end(),
                   [&](int32_t a, int32_t b) { return costs[a] < costs[b]; });
  std::vector<int32_t> order;
  order.reserve(costs.size());
  for (const int32_t run : Shuffled(costs.size() / group, random.Fork("runs"))) {
    // Shuffled within too, or the same worker would always get the longest.
    for (const int32_t place : Shuffled(group, random.Fork(run))) {
      order.push_back(sorted[run * group + place]);
    }
  }
  return order;
}

}  // namespace

BatchPlan::BatchPlan(std::span<const int32_t> lengths, PlanOptions options)
    : lengths_(lengths),
      options_(std::move(options)),
      progress_{.batcher = Batcher(options_.batcher, lengths)},
      marks_{progress_} {
  PEERTRAIN_CHECK(!lengths.empty());
  CountBatches();
}

std::vector<DocIndices> BatchPlan::CutEpoch(Batcher& batcher, int64_t epoch) const {
  return batcher.Cut(Shuffled(lengths_.size(), Random(options_.seed).Fork("epochs").Fork(epoch)));
}

void BatchPlan::CountBatches() {
  if (options_.max_steps > 0) batches_ = options_.max_steps;
  if (options_.max_epochs <= 0) return;
  const int64_t words = std::accumulate(lengths_.begin(), lengths_.end(), int64_t{0});
  int64_t visits_left = kCountingVisits + kCountingVisitsPerWord * words;
  Batcher batcher(options_.batcher, lengths_);
  int64_t count = 0;
  for (int64_t epoch = 0; epoch < options_.max_epochs; ++epoch) {
    visits_left -= lengths_.size();
    if (visits_left < 0) return;
    count += CutEpoch(batcher, epoch).size();
    if (batches_ && count >= *batches_) return;
  }
  batches_ = count;
}

void BatchPlan::Append(DocIndices docs) {
  const int64_t words = CountWords(docs, lengths_);
  progress_.words += words;
  progress_.ready.push_back({.docs = std::move(docs),
                             .words = words,
                             .epoch = progress_.epochs,
                             .words_so_far = progress_.words});
}

// Windows stay within an epoch: across two, sorting would put a document beside its own copy.
void BatchPlan::PlanEpoch() {
  std::vector<DocIndices> fresh = CutEpoch(progress_.batcher, progress_.epochs);
  const Random random = Random(options_.seed).Fork("updates").Fork(progress_.epochs);
  ++progress_.epochs;
  std::vector<DocIndices> batches = std::exchange(progress_.left_over, {});
  std::move(fresh.begin(), fresh.end(), std::back_inserter(batches));

  const size_t group = options_.batches_per_update;
  const size_t updates = batches.size() / group;
  const size_t windows = group == 1 ? updates : std::max<size_t>(1, updates / kWindowUpdates);
  for (size_t window = 0; window < windows; ++window) {
    const size_t begin = updates * window / windows * group;
    const size_t end = updates * (window + 1) / windows * group;
    std::vector<int64_t> costs;
    for (size_t i = begin; i < end; ++i) {
      costs.push_back(CountWords(batches[i], lengths_) + options_.doc_overhead * batches[i].size());
    }
    for (const int32_t place : GroupByCost(costs, group, random.Fork(window))) {
      Append(std::move(batches[begin + place]));
    }
  }

  batches.erase(batches.begin(), batches.begin() + updates * group);
  progress_.left_over = std::move(batches);
  if (progress_.epochs == options_.max_epochs) {
    for (DocIndices& docs : std::exchange(progress_.left_over, {})) Append(std::move(docs));
    last_epoch_end_ = progress_.first + progress_.ready.size();
  }
}

void BatchPlan::Mark() {
  const int64_t visits = (progress_.epochs - marks_.back().epochs) * std::ssize(lengths_);
  if (visits < kVisitsBetweenMarks) return;
  marks_.push_back({.batcher = progress_.batcher,
                    .epochs = progress_.epochs,
                    .words = progress_.words,
                    .left_over = progress_.left_over,
                    .first = progress_.first + std::ssize(progress_.ready)});
}

const PlannedBatch& BatchPlan::At(int64_t index) {
  if (index < progress_.first) {
    progress_ = *std::prev(std::ranges::upper_bound(marks_, index, {}, &Progress::first));
  }
  while (index - progress_.first >= std::ssize(progress_.ready)) {
    Mark();
    PlanEpoch();
    DropBefore(std::min(index, released_));
  }
  return progress_.ready[index - progress_.first];
}

void BatchPlan::ReleaseBefore(int64_t index) {
  released_ = index;
  DropBefore(index);
}

void BatchPlan::DropBefore(int64_t index) {
  for (; progress_.first < index && !progress_.ready.empty(); ++progress_.first) {
    progress_.ready.pop_front();
  }
}

}  // namespace peertrain::trainer
