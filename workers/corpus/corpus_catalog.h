#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "corpus/corpus.h"
#include "io/spilling_bytes.h"

namespace peertrain::trainer {

// All that reading a corpus gives besides the documents' bytes: the summary, the index, the words
// and the labels. It passes only between running copies of one program, so it has no version.
class CorpusCatalog {
 public:
  // Of what reading depends on, apart from the files and the tokenizer.
  static uint64_t DigestOfStart(CorpusOptions options, bool references, const Lexicon& lexicon,
                                Labels labels);

  // Finishes the documents' file, and returns its descriptor.
  static absl::StatusOr<int> Write(StoredCorpus& corpus, const Lexicon& lexicon, Labels& labels,
                                   SpillingBytes& catalog);
  // `lexicon` and `labels` must be as the writer's were before it read the corpus.
  static absl::StatusOr<StoredCorpus> Read(const SpillingBytes& catalog, File docs,
                                           Lexicon& lexicon, Labels& labels);

 private:
  template <typename Move>
  static void TransferAll(Move& move, StoredCorpus& corpus, std::string& spellings, Labels& labels);
};

}  // namespace peertrain::trainer
