#include "corpus/corpus.h"

#include <algorithm>

#include "base/status.h"
#include "corpus/alignment.h"
#include "corpus/doc_parts.h"
#include "formats/doc_reader.h"
#include "text/string_id.h"
#include "text/string_map.h"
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

class CorpusBuilder {
 public:
  CorpusBuilder(const CorpusOptions& options, Tokenizer& tokenizer, Lexicon& lexicon,
                std::vector<std::string>& labels)
      : options_(options), tokenizer_(tokenizer), lexicon_(lexicon), labels_(labels) {
    for (size_t i = 0; i < labels.size(); ++i) label_ids_[labels[i]] = static_cast<int16_t>(i);
    corpus_.label_entities.resize(labels.size());
    corpus_.label_tokens.resize(labels.size());
  }

  absl::Status AddAll(DocReader& reader) {
    for (int64_t read = 0; options_.limit == 0 || read < options_.limit;) {
      ASSIGN_OR_RETURN(std::optional<AnnotatedDoc> doc, reader.Next());
      if (!doc) break;
      if (doc->source.tokens.empty()) {
        ++corpus_.losses.empty_docs;
        continue;
      }
      ++read;
      for (const AnnotatedDoc& part : PartsOf(*std::move(doc))) {
        const absl::Status status = AddDoc(part);
        if (!status.ok()) return BadInput(reader.Place(), ": ", status.message());
      }
    }
    return absl::OkStatus();
  }

  Corpus Take() { return std::move(corpus_); }

 private:
  bool TooLong(int64_t tokens) const {
    return !options_.gold_preproc && options_.max_length > 0 && tokens >= options_.max_length;
  }

  // The document itself, or those of its sentences that are short enough.
  std::vector<AnnotatedDoc> PartsOf(AnnotatedDoc whole) {
    const bool too_long = TooLong(whole.iob.size());
    std::vector<TokenRange> sentences;
    if (too_long || options_.gold_preproc) sentences = SentencesOf(whole);
    std::vector<AnnotatedDoc> parts;
    CorpusLosses& losses = corpus_.losses;
    if (sentences.size() <= 1) {
      if (too_long) {
        ++losses.dropped_docs;
      } else {
        parts.push_back(std::move(whole));
      }
      return parts;
    }
    ++losses.split_docs;
    losses.split_entities += whole.entities.size();
    for (const TokenRange& sentence : sentences) {
      AnnotatedDoc part = Slice(whole, sentence);
      losses.split_entities -= part.entities.size();
      if (TooLong(part.iob.size())) {
        ++losses.dropped_sentences;
      } else {
        parts.push_back(std::move(part));
      }
    }
    return parts;
  }

  absl::Status AddDoc(const AnnotatedDoc& gold) {
    const std::string& text = gold.source.text;
    std::vector<TextToken> words = gold.source.tokens;
    if (!options_.gold_preproc && !gold.source.unknown_spaces) {
      ASSIGN_OR_RETURN(words, tokenizer_.Tokenize(text));
    }
    ASSIGN_OR_RETURN(Reference reference, MakeReference(gold));
    Alignment alignment;
    if (!CutAlike(words, gold.source.tokens)) alignment = Align(text, words, gold.source.tokens);

    Doc doc = {.words = lexicon_.Intern(text, words), .gold = std::vector<Tag>(words.size())};
    if (reference.annotated) {
      TagOutside(gold, alignment, doc);
      TagEntities(gold, reference, words, alignment, doc);
    } else {
      ++corpus_.losses.unannotated_docs;
    }
    AddToDigest(gold, words);
    reference.overlaps = std::move(alignment.word_to_gold);
    corpus_.words += words.size();
    corpus_.docs.push_back(std::move(doc));
    corpus_.references.push_back(std::move(reference));
    return absl::OkStatus();
  }

  absl::StatusOr<Reference> MakeReference(const AnnotatedDoc& gold) {
    Reference reference;
    for (int32_t i = 0; i < gold.iob.size(); ++i) {
      if (gold.iob[i] == Iob::kMissing) reference.missing.push_back(i);
    }
    reference.annotated = reference.missing.size() < gold.iob.size();
    for (const LabelledRange& entity : gold.entities) {
      ASSIGN_OR_RETURN(const int16_t label, LabelId(entity.label));
      reference.entities.push_back({entity.tokens.start, entity.tokens.end, label});
      ++corpus_.label_entities[label];
      corpus_.label_tokens[label] += entity.tokens.end - entity.tokens.start;
    }
    return reference;
  }

  absl::StatusOr<int16_t> LabelId(const std::string& label) {
    if (const int16_t* known = Find(label_ids_, label)) return *known;
    if (labels_.size() == kMaxLabels) {
      return BadInput("there are more than ", kMaxLabels,
                      " entity labels. Check that the labels are types, not the entities' names.");
    }
    labels_.push_back(label);
    corpus_.label_entities.push_back(0);
    corpus_.label_tokens.push_back(0);
    return label_ids_[label] = static_cast<int16_t>(labels_.size() - 1);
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
      first_free = range.end;
    }
  }

  void AddToDigest(const AnnotatedDoc& gold, std::span<const TextToken> words) {
    const auto add = [&](std::string_view bytes) {
      corpus_.digest = Hash64(bytes, corpus_.digest);
    };
    std::vector<uint32_t> numbers;
    numbers.reserve(words.size() + gold.iob.size());
    for (const TextToken& word : words) {
      numbers.push_back(word.end);
      if (word.norm != nullptr) add(*word.norm);
    }
    for (size_t i = 0; i < gold.iob.size(); ++i) {
      numbers.push_back(gold.source.tokens[i].end << 2 | static_cast<uint32_t>(gold.iob[i]));
    }
    add(gold.source.text);
    add({reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(uint32_t)});
    for (const LabelledRange& entity : gold.entities) add(entity.label);
  }

  const CorpusOptions options_;
  Tokenizer& tokenizer_;
  Lexicon& lexicon_;
  std::vector<std::string>& labels_;
  StringMap<int16_t> label_ids_;
  Corpus corpus_;
};

}  // namespace

std::vector<std::string> CorpusLosses::Describe() const {
  std::vector<std::string> phrases;
  const auto add = [&](int64_t count, const char* one, const char* many, const char* fate) {
    if (count > 0) phrases.push_back(absl::StrCat(count, " ", count == 1 ? one : many, " ", fate));
  };
  add(misaligned_entities, "entity", "entities", "lost: not lined up with the tokenizer's tokens");
  add(whitespace_entities, "entity", "entities", "lost: starting on whitespace");
  add(split_docs, "document", "documents", "split into sentences");
  add(split_entities, "entity", "entities", "lost: crossing a split between sentences");
  add(dropped_docs, "document", "documents", "dropped: too long for max_length, with no sentences");
  add(dropped_sentences, "sentence", "sentences", "dropped: too long for max_length");
  add(empty_docs, "document", "documents", "skipped: empty");
  add(unannotated_docs, "document", "documents", "without entity annotation");
  return phrases;
}

absl::StatusOr<Corpus> ReadCorpus(const std::string& path, const CorpusOptions& options,
                                  Tokenizer& tokenizer, Lexicon& lexicon,
                                  std::vector<std::string>& labels) {
  ASSIGN_OR_RETURN(const std::unique_ptr<DocReader> reader, DocReader::Open(path, tokenizer));
  CorpusBuilder builder(options, tokenizer, lexicon, labels);
  RETURN_IF_ERROR(builder.AddAll(*reader));
  return builder.Take();
}

}  // namespace peertrain::trainer
