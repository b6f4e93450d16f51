#include "training/inference.h"

#include <filesystem>

#include "base/status.h"
#include "corpus/corpus.h"
#include "corpus/scorer.h"
#include "formats/prediction_writer.h"
#include "formats/text_reader.h"
#include "io/files.h"
#include "training/console.h"
#include "training/predictor.h"
#include "training/process.h"
#include "training/reports.h"

namespace peertrain::trainer {
namespace {

// How much of the input is in memory at a time.
constexpr int64_t kChunkWords = 100'000;

absl::Status CheckKeepsInput(const InferenceOptions& options) {
  std::error_code absent;
  if (std::filesystem::equivalent(options.input, options.output, absent)) {
    return BadInput("--output ", options.output, " would replace the input: name another file");
  }
  // A folder's .spacy files are its documents, at any depth.
  if (LowerExtension(options.output) != ".spacy") return absl::OkStatus();
  std::filesystem::path folder =
      std::filesystem::weakly_canonical(std::filesystem::absolute(options.output, absent), absent);
  while (folder.has_relative_path()) {
    folder = folder.parent_path();
    if (std::filesystem::equivalent(options.input, folder, absent)) {
      return BadInput("--output ", options.output, " lies among the inputs in ", options.input,
                      ": name a file outside that folder");
    }
  }
  return absl::OkStatus();
}

// Empty at the input's end.
absl::StatusOr<std::vector<TokenizedText>> ReadChunk(TextReader& reader) {
  std::vector<TokenizedText> texts;
  for (int64_t words = 0; words < kChunkWords;) {
    ASSIGN_OR_RETURN(std::optional<TokenizedText> text, reader.Next());
    if (!text) break;
    words += text->tokens.size() + 1;
    texts.push_back(*std::move(text));
  }
  return texts;
}

}  // namespace

absl::Status Evaluate(const InferenceOptions& options) {
  RETURN_IF_ERROR(CheckKeepsInput(options));
  if (LowerExtension(options.output) == ".spacy") {
    return BadInput("--output ", options.output,
                    " is named as a corpus, but scores are JSON: name a .json file");
  }
  ASSIGN_OR_RETURN(Predictor predictor, Predictor::Load(options.model, options.threads));
  std::unique_ptr<AtomicFile> scores_file;
  if (!options.output.empty()) {
    ASSIGN_OR_RETURN(scores_file, AtomicFile::Create(options.output));
  }

  const double start = ProcessSeconds();
  Labels all_labels = {.entities = predictor.labels()};
  const std::vector<std::string>& labels = all_labels.entities;
  ASSIGN_OR_RETURN(const Corpus corpus, ReadCorpus(options.input, {}, predictor.tokenizer(),
                                                   predictor.lexicon(), all_labels));
  if (corpus.losses.unannotated_docs == std::ssize(corpus.docs)) {
    return BadInput(options.input,
                    " has no annotated documents to score against: give documents whose doc.ents "
                    "are set, or use `peertrain predict`");
  }
  const std::vector<std::vector<Entity>> entities = predictor.Predict(corpus.docs);
  const double speed = corpus.words / (ProcessSeconds() - start);
  std::vector<MatchCounts> by_label(labels.size());
  for (size_t doc = 0; doc < entities.size(); ++doc) {
    ScoreDoc(corpus.references[doc], entities[doc], by_label);
  }

  for (const std::string& loss : corpus.losses.Describe()) {
    PrintWarning(absl::StrCat(options.input, ": ", loss));
  }
  PrintLine(absl::StrCat(FormatCount(std::ssize(corpus.docs), "document", "documents"), ", ",
                         FormatCount(corpus.words, "word", "words"), ", ", FormatCount(speed),
                         " words/s\n"));
  PrintLabelScores(by_label, labels);
  if (!scores_file) return absl::OkStatus();
  RETURN_IF_ERROR(scores_file->Append(ScoresFileJson(by_label, labels, speed)));
  return scores_file->Commit();
}

absl::Status Predict(const InferenceOptions& options) {
  RETURN_IF_ERROR(CheckKeepsInput(options));
  ASSIGN_OR_RETURN(Predictor predictor, Predictor::Load(options.model, options.threads));
  ASSIGN_OR_RETURN(const auto reader, TextReader::Open(options.input, predictor.tokenizer()));
  ASSIGN_OR_RETURN(const auto writer, PredictionWriter::Open(options.output, predictor.labels()));
  int64_t doc_count = 0;
  int64_t entity_count = 0;
  while (true) {
    ASSIGN_OR_RETURN(const std::vector<TokenizedText> texts, ReadChunk(*reader));
    if (texts.empty()) break;
    std::vector<Doc> docs;
    docs.reserve(texts.size());
    for (const TokenizedText& text : texts) {
      docs.push_back({.words = predictor.lexicon().Intern(text.text, text.tokens)});
    }
    const std::vector<std::vector<Entity>> entities = predictor.Predict(docs);
    for (size_t i = 0; i < texts.size(); ++i) {
      RETURN_IF_ERROR(writer->Add(texts[i], entities[i]));
      entity_count += entities[i].size();
    }
    doc_count += texts.size();
  }
  RETURN_IF_ERROR(writer->Finish());
  PrintLine(absl::StrCat("Wrote ", FormatCount(doc_count, "document", "documents"), " with ",
                         FormatCount(entity_count, "entity", "entities"), " to ", options.output));
  return absl::OkStatus();
}

}  // namespace peertrain::trainer
