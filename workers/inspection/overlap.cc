#include "inspection/overlap.h"

#include "absl/container/flat_hash_map.h"
#include "absl/hash/hash.h"
#include "base/status.h"

namespace peertrain::trainer {
namespace {

uint64_t AnnotationHash(const Doc& doc) {
  uint64_t hash = absl::HashOf(doc.classes);
  for (const Tag tag : doc.gold) hash = absl::HashOf(hash, tag.move, tag.label);
  // In any order.
  for (const CategoryValue category : doc.categories) {
    if (category.value != 0) hash += absl::HashOf(category.label, category.value);
  }
  return hash;
}

void CountRepeat(const Doc& doc, int64_t number, int64_t original, Repeats& repeats) {
  repeats.words += std::ssize(doc.words);
  if (repeats.docs++ > 0) return;
  repeats.first = number;
  repeats.original = original;
}

}  // namespace

absl::StatusOr<Overlap> FindOverlap(const DocStore& train, const DocStore& dev) {
  struct Original {
    int64_t number;
    uint64_t annotation;
  };
  absl::flat_hash_map<uint64_t, Original> by_words;
  by_words.reserve(train.size());
  Overlap overlap;
  int64_t number = 0;
  RETURN_IF_ERROR(train.ForEach([&](const Doc& doc) {
    const Original own = {++number, AnnotationHash(doc)};
    const auto [entry, is_new] = by_words.try_emplace(absl::HashOf(doc.words), own);
    if (is_new) return;
    const Original& original = entry->second;
    CountRepeat(doc, number, original.number, overlap.within_train);
    if (own.annotation != original.annotation) {
      CountRepeat(doc, number, original.number, overlap.conflicting);
    }
  }));
  number = 0;
  RETURN_IF_ERROR(dev.ForEach([&](const Doc& doc) {
    ++number;
    const auto entry = by_words.find(absl::HashOf(doc.words));
    if (entry != by_words.end())
      CountRepeat(doc, number, entry->second.number, overlap.dev_in_train);
  }));
  return overlap;
}

}  // namespace peertrain::trainer
