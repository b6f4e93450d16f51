#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "corpus/doc_store.h"

namespace peertrain::trainer {

// Documents that have the same words as an earlier one.
struct Repeats {
  int64_t docs = 0;
  int64_t words = 0;
  // Counting from 1: the first of them, and the document that it repeats.
  int64_t first = 0;
  int64_t original = 0;
};

struct Overlap {
  Repeats dev_in_train;
  Repeats within_train;
  // Those of within_train whose annotation is not the original's.
  Repeats conflicting;
};

// Both corpora are of one Lexicon. Takes some 40 bytes for each training document.
absl::StatusOr<Overlap> FindOverlap(const DocStore& train, const DocStore& dev);

}  // namespace peertrain::trainer
