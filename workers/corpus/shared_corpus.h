#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "corpus/corpus.h"

namespace peertrain::trainer {

// Smaller files are read in under a second.
inline constexpr int64_t kLeastSharedBytes = 8 << 20;

// As StoreCorpus. Large files are read and tokenized by only one of the processes that want the
// same of them on a host, and all use its copy on disk. Where that fails, each reads its own.
absl::StatusOr<StoredCorpus> ShareCorpus(const std::string& path, const CorpusOptions& options,
                                         const StoreOptions& store, Tokenizer& tokenizer,
                                         Lexicon& lexicon, Labels& labels,
                                         int64_t least_shared_bytes = kLeastSharedBytes);

}  // namespace peertrain::trainer
