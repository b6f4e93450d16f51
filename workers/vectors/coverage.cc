#include "vectors/coverage.h"

#include "absl/container/flat_hash_set.h"
#include "base/check.h"

namespace peertrain::trainer {

VectorCoverage MeasureCoverage(const Vectors& vectors, std::span<const uint64_t> keys,
                               std::span<const int64_t> counts) {
  PEERTRAIN_CHECK(keys.size() == counts.size());
  VectorCoverage coverage;
  absl::flat_hash_set<uint64_t> seen;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (counts[i] == 0) continue;
    const bool is_new = seen.insert(keys[i]).second;
    coverage.words += is_new;
    coverage.tokens += counts[i];
    if (vectors.Find(keys[i]) < 0) continue;
    coverage.covered_words += is_new;
    coverage.covered_tokens += counts[i];
  }
  return coverage;
}

}  // namespace peertrain::trainer
