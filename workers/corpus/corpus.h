// Annotated documents, as spaCy's Corpus reader hands them to training and evaluation.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "corpus/doc_store.h"
#include "corpus/reference.h"
#include "formats/doc_reader.h"
#include "schema/doc.h"
#include "text/lexicon.h"
#include "text/tokenizer.h"

namespace peertrain::trainer {

struct CorpusOptions {
  // The settings of spacy.Corpus.v1.
  int64_t max_length = 0;
  int64_t limit = 0;
  bool gold_preproc = false;

  // The annotation that is wanted. The rest is neither stored, counted nor given labels.
  bool entities = true;
  ByWordTask<bool> classes = {};
  bool categories = false;
};

// What the files hold but training cannot use.
struct CorpusLosses {
  // The tokenizer does not cut at their edges, so their tags are missing.
  int64_t misaligned_entities = 0;
  // They start on a whitespace token, as no prediction can, so their tags are missing.
  int64_t whitespace_entities = 0;
  // They cross the border between two sentences of a split document.
  int64_t split_entities = 0;
  // Cut into sentences, for max_length or gold_preproc.
  int64_t split_docs = 0;
  // Documents without sentences, and sentences, that spaCy would drop for max_length. They are
  // kept.
  int64_t overlong_parts = 0;
  int64_t empty_docs = 0;
  // Kept, though no token has an entity tag.
  int64_t unannotated_docs = 0;
  // Likewise for the other annotation.
  ByWordTask<int64_t> unclassed_docs = {};
  int64_t uncategorized_docs = 0;
  // What the files' reader could not use.
  std::vector<std::string> reader_warnings;

  // A phrase for each count that is not zero, such as "3 documents skipped: empty".
  std::vector<std::string> Describe() const;
};

// How many documents are of some kind.
struct DocCount {
  int64_t docs = 0;
  // Where the first lies.
  std::string first;
};

// All that is known of a corpus without its documents.
struct CorpusSummary {
  int64_t words = 0;
  // How often each WordId occurs, for the words known when reading ended.
  std::vector<int64_t> word_counts;
  // In words. The first is of a document as the file has it, before any split.
  int64_t longest_doc = 0;
  int32_t longest_entity = 0;
  // The most memory that reading took for other things than a document's text and tokens.
  int64_t reader_bytes = 0;
  // By label, for the labels known when reading ended: the files' entities, and their tokens.
  std::vector<int64_t> label_entities;
  std::vector<int64_t> label_tokens;
  // Likewise: the files' tokens of each class, and the documents with each category above 0.
  ByWordTask<std::vector<int64_t>> class_tokens;
  std::vector<int64_t> category_docs;
  // With more than one category above 0, and with a value other than 0 or 1.
  DocCount multilabel;
  DocCount fractional;
  CorpusLosses losses;
  // Of the texts, tokens and annotation: equal on workers that read the same.
  uint64_t digest = 0;
};

struct Corpus : CorpusSummary {
  // None is empty. If entities are wanted, each has a gold tag per word.
  std::vector<Doc> docs;
  // One per document.
  std::vector<Reference> references;
};

// A Corpus that need not fit in memory.
struct StoredCorpus : CorpusSummary {
  DocStore docs;
  // Keeps them on offer to the host's other workers.
  std::shared_ptr<void> offer;
};

struct StoreOptions {
  // The documents go to disk if they take more.
  int64_t memory_bytes = INT64_MAX;
  // Only scoring needs them.
  bool references = true;
};

// Reads a file, or those under a folder in sorted order. New labels are appended to `labels` as
// they appear: pass a model's labels, or the same ones for training data first and then for dev
// data.
absl::StatusOr<Corpus> ReadCorpus(const std::string& path, const CorpusOptions& options,
                                  Tokenizer& tokenizer, Lexicon& lexicon, Labels& labels);
absl::StatusOr<Corpus> ReadCorpus(DocReader& reader, const CorpusOptions& options,
                                  Tokenizer& tokenizer, Lexicon& lexicon, Labels& labels);

// As ReadCorpus, with one document in memory at a time.
absl::StatusOr<StoredCorpus> StoreCorpus(DocReader& reader, const CorpusOptions& options,
                                         const StoreOptions& store, Tokenizer& tokenizer,
                                         Lexicon& lexicon, Labels& labels);

}  // namespace peertrain::trainer
