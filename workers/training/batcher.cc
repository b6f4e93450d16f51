#include "training/batcher.h"

#include <algorithm>
#include <utility>

namespace peertrain::trainer {
namespace {

struct Pile {
  DocIndices docs;
  int64_t words = 0;

  void Add(int32_t doc, int64_t length) {
    docs.push_back(doc);
    words += length;
  }
};

void SortByLength(DocIndices& docs, std::span<const int32_t> lengths) {
  std::stable_sort(docs.begin(), docs.end(),
                   [&](int32_t a, int32_t b) { return lengths[a] < lengths[b]; });
}

// Removes up to `count` documents from the front of `order`, and at least one.
DocIndices TakeFront(std::span<const int32_t>& order, double count) {
  const auto taken = static_cast<size_t>(std::clamp<double>(count, 1, order.size()));
  DocIndices docs(order.begin(), order.begin() + taken);
  order = order.subspan(taken);
  return docs;
}

}  // namespace

std::vector<DocIndices> Batcher::Cut(std::span<const int32_t> order) {
  if (config_.kind == BatcherConfig::Kind::kWords) return CutByWords(order);
  if (config_.kind == BatcherConfig::Kind::kSequence) return CutBySequence(order);
  return CutByPadded(order);
}

std::vector<DocIndices> Batcher::CutByWords(std::span<const int32_t> order) {
  std::vector<DocIndices> batches;
  double target = NextSize();
  Pile open;
  // Documents that fit only within the tolerance. They open the next batch, if there is one.
  Pile waiting;
  const auto limit = [&] { return target + target * config_.tolerance; };
  const auto place = [&](int32_t doc) {
    const int64_t words = open.words + waiting.words + lengths_[doc];
    if (words > limit()) return false;
    (waiting.docs.empty() && words <= target ? open : waiting).Add(doc, lengths_[doc]);
    return true;
  };
  const auto start_next = [&] {
    if (!open.docs.empty()) batches.push_back(std::move(open.docs));
    open = std::exchange(waiting, {});
    target = NextSize();
  };

  for (const int32_t doc : order) {
    if (lengths_[doc] > limit()) {
      batches.push_back({doc});
      continue;
    }
    if (place(doc)) continue;
    start_next();
    if (place(doc)) continue;
    start_next();
    open.Add(doc, lengths_[doc]);
  }
  open.docs.insert(open.docs.end(), waiting.docs.begin(), waiting.docs.end());
  if (!open.docs.empty()) batches.push_back(std::move(open.docs));
  return batches;
}

std::vector<DocIndices> Batcher::CutBySequence(std::span<const int32_t> order) {
  std::vector<DocIndices> batches;
  while (!order.empty()) batches.push_back(TakeFront(order, NextSize()));
  return batches;
}

std::vector<DocIndices> Batcher::CutByPadded(std::span<const int32_t> order) {
  std::vector<DocIndices> batches;
  while (!order.empty()) {
    DocIndices buffer = TakeFront(order, config_.buffer);
    SortByLength(buffer, lengths_);
    const double target = NextSize();
    std::vector<DocIndices> rising;
    for (const int32_t doc : buffer) {
      if (rising.empty() || lengths_[doc] * (rising.back().size() + 1) > target) {
        rising.emplace_back();
      }
      rising.back().push_back(doc);
    }
    std::move(rising.rbegin(), rising.rend(), std::back_inserter(batches));
  }
  return batches;
}

double LargestSize(const BatcherConfig& config) {
  constexpr int64_t kLastStep = 1 << 20;
  double largest = config.size(0);
  for (int64_t step = 1; step <= kLastStep; step *= 2) {
    largest = std::max(largest, config.size(step));
  }
  return largest;
}

std::vector<DocIndices> MicroBatches(DocIndices docs, std::span<const int32_t> lengths,
                                     int64_t parts) {
  const int64_t count = static_cast<int64_t>(docs.size()) / parts;
  if (parts == 1 || count == 0) return {std::move(docs)};
  SortByLength(docs, lengths);
  std::span<const int32_t> rest = docs;
  std::vector<DocIndices> pieces;
  for (int64_t part = 0; part < parts; ++part) pieces.push_back(TakeFront(rest, count));
  if (!rest.empty()) pieces.emplace_back(rest.begin(), rest.end());
  return pieces;
}

}  // namespace peertrain::trainer
