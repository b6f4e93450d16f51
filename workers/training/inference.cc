#include "training/inference.h"

#include "base/status.h"
#include "corpus/corpus.h"
#include "corpus/scorer.h"
#include "formats/doc_writer.h"
#include "io/files.h"
#include "training/console.h"
#include "training/predictor.h"
#include "training/process.h"
#include "training/reports.h"

namespace peertrain::trainer {

absl::Status Evaluate(const InferenceOptions& options) {
  RETURN_IF_ERROR(CheckSparesInput(options.input, options.output));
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

}  // namespace peertrain::trainer
