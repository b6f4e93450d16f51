#include "corpus/corpus.h"

#include <algorithm>

#include "base/status.h"
#include "corpus/alignment.h"
#include "corpus/doc_parts.h"
#include "corpus/word_classes.h"
#include "text/string_id.h"
#include "text/unicode.h"

namespace peertrain::trainer {
namespace {

bool CutAlike(std::span<const TextToken> a, std::span<const TextToken> b) {
  return std::equal(
      a.begin(), a.end(), b.begin(), b.end(),
      [](const TextToken& x, const TextToken& y) { return x.begin == y.begin && x.end == y.end; });
}

// The bytes of some tokens, less whitespace at both ends.
std::pair<size_t, size_t> Trimmed(std::string_view text, std::span<const TextToken> tokens,
                                  TokenRange range) {
  size_t begin = 0;
  size_t end = 0;
  for (size_t next = tokens[range.start].begin; next < tokens[range.end - 1].end;) {
    const size_t offset = next;
    if (IsSpace(NextChar(text, next))) continue;
    if (end == 0) begin = offset;
    end = next;
  }
  return {begin, end};
}

void TagEntity(TokenRange range, int16_t label, std::vector<Tag>& tags) {
  std::fill(tags.begin() + range.start, tags.begin() + range.end, Tag{Move::kIn, label});
  tags[range.start].move = Move::kBegin;
  tags[range.end - 1].move = range.end - range.start == 1 ? Move::kUnit : Move::kLast;
}

int64_t& CountOf(std::vector<int64_t>& counts, int16_t label) {
  if (label >= std::ssize(counts)) counts.resize(label + 1);
  return counts[label];
}

// Of a document's tags and features, some of which are too long to lie within their strings.
int64_t NameBytes(const AnnotatedDoc& doc) {
  return (doc.tags.size() + doc.pos.size() + 2 * doc.morphs.size()) * sizeof(std::string) * 3 / 2;
}

// The words that start the file's sentences.
std::vector<int32_t> SentenceWords(const AnnotatedDoc& gold, const Alignment& alignment) {
  if (alignment.gold_to_word.empty()) return gold.sentence_starts;
  std::vector<int32_t> starts;
  starts.reserve(gold.sentence_starts.size());
  for (const int32_t token : gold.sentence_starts) {
    starts.push_back(alignment.gold_to_word[token].start);
  }
  return starts;
}

class CorpusBuilder {
 public:
  using Keep = absl::FunctionRef<absl::Status(Doc, std::span<const Seam>, Reference)>;

  CorpusBuilder(DocReader& reader, const CorpusOptions& options, Tokenizer& tokenizer,
                Lexicon& lexicon, Labels& labels)
      : reader_(reader),
        options_(options),
        tokenizer_(tokenizer),
        lexicon_(lexicon),
        entity_labels_(labels.entities, "entity labels"),
        class_labels_{{{labels.classes[kTagTask], "tags"},
                       {labels.classes[kMorphTask], "combinations of features"},
                       {labels.classes[kSentenceTask], "sentence marks"}}},
        category_labels_(labels.categories, "categories") {}

  absl::StatusOr<CorpusSummary> ReadAll(Keep keep) {
    for (int64_t read = 0; options_.limit == 0 || read < options_.limit;) {
      ASSIGN_OR_RETURN(std::optional<AnnotatedDoc> doc, reader_.Next());
      if (!doc) break;
      if (doc->source.tokens.empty()) {
        ++corpus_.losses.empty_docs;
        continue;
      }
      ++read;
      corpus_.longest_doc = std::max<int64_t>(corpus_.longest_doc, doc->source.tokens.size());
      corpus_.reader_bytes = std::max(corpus_.reader_bytes, NameBytes(*doc));
      const absl::Status status = AddParts(*doc, keep);
      if (absl::IsInvalidArgument(status)) return BadInput(reader_.Place(), ": ", status.message());
      RETURN_IF_ERROR(status);
    }
    return Finish();
  }

 private:
  CorpusSummary Finish() {
    FinishCounts(entity_labels_, corpus_.label_entities);
    corpus_.label_tokens.resize(corpus_.label_entities.size());
    for (const WordTask task : kWordTasks) {
      FinishCounts(class_labels_[task], corpus_.class_tokens[task]);
    }
    FinishCounts(category_labels_, corpus_.category_docs);
    corpus_.losses.reader_warnings = reader_.Warnings();
    corpus_.reader_bytes += reader_.most_held_bytes();
    if (!options_.entities) corpus_.losses.split_entities = 0;
    return std::move(corpus_);
  }

  bool TooLong(const AnnotatedDoc& doc) const {
    return !options_.gold_preproc && options_.max_length > 0 &&
           std::ssize(doc.source.tokens) >= options_.max_length;
  }

  // The document itself, or its sentences.
  absl::Status AddParts(const AnnotatedDoc& whole, Keep keep) {
    std::vector<TokenRange> sentences;
    if (TooLong(whole) || options_.gold_preproc) sentences = SentencesOf(whole);
    if (sentences.size() <= 1) return AddDoc(whole, keep);
    CorpusLosses& losses = corpus_.losses;
    ++losses.split_docs;
    losses.split_entities += whole.entities.size();
    for (const TokenRange& sentence : sentences) {
      const AnnotatedDoc part = Slice(whole, sentence);
      losses.split_entities -= part.entities.size();
      RETURN_IF_ERROR(AddDoc(part, keep));
    }
    return absl::OkStatus();
  }

  absl::Status AddDoc(const AnnotatedDoc& gold, Keep keep) {
    if (TooLong(gold)) ++corpus_.losses.overlong_parts;
    const std::string& text = gold.source.text;
    std::vector<TextToken> cut_anew;
    std::span<const TextToken> words = gold.source.tokens;
    if (!options_.gold_preproc && !gold.source.unknown_spaces && !gold.cut_by_tokenizer) {
      ASSIGN_OR_RETURN(cut_anew, tokenizer_.Tokenize(text));
      words = cut_anew;
    }
    DigestText(gold.source, words);
    Alignment alignment;
    if (!CutAlike(words, gold.source.tokens)) alignment = Align(text, words, gold.source.tokens);

    Doc doc = {.words = lexicon_.Intern(text, words)};
    Reference reference;
    if (options_.entities) {
      ASSIGN_OR_RETURN(reference, MakeReference(gold));
      doc.gold.resize(words.size());
      if (reference.annotated) {
        TagOutside(gold, alignment, doc);
        TagEntities(gold, reference, words, alignment, doc);
      } else {
        ++corpus_.losses.unannotated_docs;
      }
    }
    reference.overlaps = std::move(alignment.word_to_gold);
    for (const WordTask task : kWordTasks) {
      if (options_.classes[task]) RETURN_IF_ERROR(AddClasses(gold, task, reference, doc));
    }
    if (options_.categories) RETURN_IF_ERROR(AddCategories(gold, doc));
    corpus_.words += words.size();
    corpus_.word_counts.resize(lexicon_.table().size());
    for (const WordId word : doc.words) ++corpus_.word_counts[word];
    const std::vector<Seam> seams =
        FindSeams(text, words, doc.gold, SentenceWords(gold, alignment));
    return keep(std::move(doc), seams, std::move(reference));
  }

  absl::StatusOr<Reference> MakeReference(const AnnotatedDoc& gold) {
    Reference reference;
    Digest(gold.iob);
    for (int32_t i = 0; i < gold.iob.size(); ++i) {
      if (gold.iob[i] == Iob::kMissing) reference.missing.push_back(i);
    }
    reference.annotated = reference.missing.size() < gold.iob.size();
    for (const LabelledRange& entity : gold.entities) {
      ASSIGN_OR_RETURN(const int16_t label, entity_labels_.Id(entity.label));
      Digest(entity.label);
      reference.entities.push_back({entity.tokens.start, entity.tokens.end, label});
      ++CountOf(corpus_.label_entities, label);
      CountOf(corpus_.label_tokens, label) += entity.tokens.end - entity.tokens.start;
    }
    return reference;
  }

  absl::Status AddClasses(const AnnotatedDoc& gold, WordTask task, Reference& reference, Doc& doc) {
    std::vector<int16_t>& classes = reference.classes[task];
    ASSIGN_OR_RETURN(classes, TokenClasses(gold, task, class_labels_[task]));
    if (classes.empty()) ++corpus_.losses.unclassed_docs[task];
    for (const int16_t label : classes) {
      if (label != kNoLabel) ++CountOf(corpus_.class_tokens[task], label);
    }
    doc.classes[task] = WordClasses(classes, reference.overlaps);
    Digest(classes);
    return absl::OkStatus();
  }

  absl::Status AddCategories(const AnnotatedDoc& gold, Doc& doc) {
    doc.lists_all_categories = gold.lists_all_categories;
    if (gold.categories.empty() && !gold.lists_all_categories) ++corpus_.losses.uncategorized_docs;
    int positive = 0;
    bool fractional = false;
    std::vector<float> numbers = {gold.lists_all_categories ? 1.0f : 0.0f};
    for (const auto& [name, value] : gold.categories) {
      ASSIGN_OR_RETURN(const int16_t label, category_labels_.Id(name));
      doc.categories.push_back({label, value});
      numbers.insert(numbers.end(), {static_cast<float>(label), value});
      fractional |= value != 0 && value != 1;
      if (value <= 0) continue;
      ++positive;
      ++CountOf(corpus_.category_docs, label);
    }
    if (positive > 1) Note(corpus_.multilabel);
    if (fractional) Note(corpus_.fractional);
    Digest(numbers);
    return absl::OkStatus();
  }

  void Note(DocCount& count) const {
    if (count.docs++ == 0) count.first = reader_.Place();
  }

  bool IsSpaceWord(const Doc& doc, size_t i) const {
    return lexicon_.table().is_space[doc.words[i]];
  }

  void TagOutside(const AnnotatedDoc& gold, const Alignment& alignment, Doc& doc) const {
    for (int32_t i = 0; i < doc.words.size(); ++i) {
      const TokenRange range =
          alignment.word_to_gold.empty() ? TokenRange{i, i + 1} : alignment.word_to_gold[i];
      const bool outside = std::all_of(gold.iob.begin() + range.start, gold.iob.begin() + range.end,
                                       [](Iob iob) { return iob == Iob::kOutside; });
      if (outside || IsSpaceWord(doc, i)) doc.gold[i].move = Move::kOut;
    }
  }

  void TagEntities(const AnnotatedDoc& gold, const Reference& reference,
                   std::span<const TextToken> words, const Alignment& alignment, Doc& doc) {
    const std::string& text = gold.source.text;
    int32_t first_free = 0;
    for (const Entity& entity : reference.entities) {
      TokenRange range = {entity.start, entity.end};
      if (!alignment.gold_to_word.empty()) {
        range = Project(alignment.gold_to_word, entity.start, entity.end);
        range.start = std::max(range.start, first_free);
        if (range.start >= range.end ||
            Trimmed(text, words, range) !=
                Trimmed(text, gold.source.tokens, {entity.start, entity.end})) {
          ++corpus_.losses.misaligned_entities;
          continue;
        }
      }
      if (IsSpaceWord(doc, range.start)) {
        ++corpus_.losses.whitespace_entities;
        continue;
      }
      TagEntity(range, entity.label, doc.gold);
      corpus_.longest_entity = std::max(corpus_.longest_entity, range.end - range.start);
      first_free = range.end;
    }
  }

  template <typename Values>
  void Digest(const Values& values) {
    corpus_.digest = Hash64({reinterpret_cast<const char*>(values.data()),
                             values.size() * sizeof(typename Values::value_type)},
                            corpus_.digest);
  }

  void DigestText(const TokenizedText& source, std::span<const TextToken> words) {
    std::vector<uint32_t> ends;
    ends.reserve(words.size() + source.tokens.size());
    for (const TextToken& word : words) {
      ends.push_back(word.end);
      if (word.norm != nullptr) Digest(*word.norm);
    }
    for (const TextToken& token : source.tokens) ends.push_back(token.end);
    Digest(source.text);
    Digest(ends);
  }

  void FinishCounts(const LabelIndex& labels, std::vector<int64_t>& counts) {
    counts.resize(labels.names().size());
    for (size_t label = 0; label < counts.size(); ++label) {
      if (counts[label] > 0) Digest(labels.names()[label]);
    }
  }

  DocReader& reader_;
  const CorpusOptions options_;
  Tokenizer& tokenizer_;
  Lexicon& lexicon_;
  LabelIndex entity_labels_;
  ByWordTask<LabelIndex> class_labels_;
  LabelIndex category_labels_;
  CorpusSummary corpus_;
};

}  // namespace

std::vector<std::string> CorpusLosses::Describe() const {
  std::vector<std::string> phrases = reader_warnings;
  const auto add = [&](int64_t count, const char* one, const char* many, const char* fate) {
    if (count > 0) phrases.push_back(absl::StrCat(count, " ", count == 1 ? one : many, " ", fate));
  };
  add(misaligned_entities, "entity", "entities", "lost: not lined up with the tokenizer's tokens");
  add(whitespace_entities, "entity", "entities", "lost: starting on whitespace");
  add(split_docs, "document", "documents", "split into sentences");
  add(split_entities, "entity", "entities", "lost: crossing a split between sentences");
  add(overlong_parts, "document or sentence", "documents or sentences",
      "kept, though too long for max_length");
  add(empty_docs, "document", "documents", "skipped: empty");
  add(unannotated_docs, "document", "documents", "without entity annotation");
  add(unclassed_docs[kTagTask], "document", "documents", "without tags");
  add(unclassed_docs[kMorphTask], "document", "documents", "without parts of speech or features");
  add(unclassed_docs[kSentenceTask], "document", "documents", "without sentence marks");
  add(uncategorized_docs, "document", "documents", "without categories");
  return phrases;
}

absl::StatusOr<Corpus> ReadCorpus(const std::string& path, const CorpusOptions& options,
                                  Tokenizer& tokenizer, Lexicon& lexicon, Labels& labels) {
  ASSIGN_OR_RETURN(const std::unique_ptr<DocReader> reader, DocReader::Open(path, tokenizer));
  return ReadCorpus(*reader, options, tokenizer, lexicon, labels);
}

absl::StatusOr<Corpus> ReadCorpus(DocReader& reader, const CorpusOptions& options,
                                  Tokenizer& tokenizer, Lexicon& lexicon, Labels& labels) {
  std::vector<Doc> docs;
  std::vector<Reference> references;
  const auto keep = [&](Doc doc, std::span<const Seam>, Reference reference) {
    docs.push_back(std::move(doc));
    references.push_back(std::move(reference));
    return absl::OkStatus();
  };
  ASSIGN_OR_RETURN(CorpusSummary summary,
                   CorpusBuilder(reader, options, tokenizer, lexicon, labels).ReadAll(keep));
  return Corpus{std::move(summary), std::move(docs), std::move(references)};
}

absl::StatusOr<StoredCorpus> StoreCorpus(DocReader& reader, const CorpusOptions& options,
                                         const StoreOptions& store, Tokenizer& tokenizer,
                                         Lexicon& lexicon, Labels& labels) {
  DocStore docs(store.memory_bytes);
  const auto keep = [&](const Doc& doc, std::span<const Seam> seams, Reference reference) {
    return docs.Add(doc, seams, store.references ? std::move(reference) : Reference{});
  };
  ASSIGN_OR_RETURN(CorpusSummary summary,
                   CorpusBuilder(reader, options, tokenizer, lexicon, labels).ReadAll(keep));
  return StoredCorpus{std::move(summary), std::move(docs)};
}

}  // namespace peertrain::trainer
