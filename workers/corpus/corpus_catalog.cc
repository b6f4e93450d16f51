#include "corpus/corpus_catalog.h"

#include <type_traits>

#include "base/status.h"
#include "text/string_id.h"

namespace peertrain::trainer {
namespace {

// Hands a value's bytes to `move`, which reads or fills them. Structs are taken apart by structured
// bindings, so that a field that is added there and not here does not compile.
template <typename Move>
class Transfer {
 public:
  explicit Transfer(Move& move) : move_(move) {}

  template <typename... Values>
  void operator()(Values&... values) {
    (One(values), ...);
  }

 private:
  template <typename T>
  void One(T& value) {
    if constexpr (std::is_arithmetic_v<T>) {
      move_(std::as_writable_bytes(std::span(&value, 1)));
    } else {
      if constexpr (requires { value.resize(0); }) {
        size_t size = value.size();
        One(size);
        value.resize(size);
      }
      if constexpr (std::is_arithmetic_v<typename T::value_type>) {
        move_(std::as_writable_bytes(std::span(value)));
      } else {
        for (auto& element : value) One(element);
      }
    }
  }

  void One(Labels& labels) {
    auto& [entities, classes, categories] = labels;
    (*this)(entities, classes, categories);
  }

  void One(CorpusOptions& options) {
    auto& [max_length, limit, gold_preproc, entities, classes, categories] = options;
    (*this)(max_length, limit, gold_preproc, entities, classes, categories);
  }

  void One(DocCount& count) {
    auto& [docs, first] = count;
    (*this)(docs, first);
  }

  void One(CorpusLosses& losses) {
    auto& [misaligned, whitespace, split_entities, split_docs, overlong, empty, unannotated,
           unclassed, uncategorized, warnings] = losses;
    (*this)(misaligned, whitespace, split_entities, split_docs, overlong, empty, unannotated,
            unclassed, uncategorized, warnings);
  }

  void One(CorpusSummary& summary) {
    auto& [words, word_counts, longest_doc, longest_entity, reader_bytes, label_entities,
           label_tokens, class_tokens, category_docs, multilabel, fractional, losses, digest] =
        summary;
    (*this)(words, word_counts, longest_doc, longest_entity, reader_bytes, label_entities,
            label_tokens, class_tokens, category_docs, multilabel, fractional, losses, digest);
  }

  Move& move_;
};

}  // namespace

template <typename Move>
void CorpusCatalog::TransferAll(Move& move, StoredCorpus& corpus, std::string& spellings,
                                Labels& labels) {
  CorpusSummary& summary = corpus;
  Transfer<Move> transfer(move);
  transfer(summary, corpus.docs.offsets_, corpus.docs.lengths_, spellings, labels);
}

uint64_t CorpusCatalog::DigestOfStart(CorpusOptions options, bool references,
                                      const Lexicon& lexicon, Labels labels) {
  uint64_t digest = Hash64(lexicon.Spellings(), lexicon.tells_spaces_apart());
  auto add = [&](std::span<std::byte> bytes) {
    digest = Hash64({reinterpret_cast<const char*>(bytes.data()), bytes.size()}, digest);
  };
  Transfer transfer(add);
  transfer(options, references, labels);
  return digest;
}

absl::StatusOr<int> CorpusCatalog::Write(StoredCorpus& corpus, const Lexicon& lexicon,
                                         Labels& labels, SpillingBytes& catalog) {
  absl::Status status;
  auto write = [&](std::span<std::byte> bytes) {
    if (status.ok()) status = catalog.Append(bytes);
  };
  std::string spellings = lexicon.Spellings();
  TransferAll(write, corpus, spellings, labels);
  RETURN_IF_ERROR(status);
  return corpus.docs.bytes_.Finish();
}

absl::StatusOr<StoredCorpus> CorpusCatalog::Read(const SpillingBytes& catalog, File docs,
                                                 Lexicon& lexicon, Labels& labels) {
  absl::Status status;
  int64_t offset = 0;
  auto read = [&](std::span<std::byte> bytes) {
    if (status.ok()) status = catalog.Read(offset, bytes);
    offset += std::ssize(bytes);
  };
  StoredCorpus corpus;
  std::string spellings;
  TransferAll(read, corpus, spellings, labels);
  RETURN_IF_ERROR(status);
  corpus.docs.bytes_ = SpillingBytes(std::move(docs));
  lexicon.InternSpellings(spellings);
  return corpus;
}

}  // namespace peertrain::trainer
