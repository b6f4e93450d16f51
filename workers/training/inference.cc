#include "training/inference.h"

#include <algorithm>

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
namespace {

bool CanScore(const ModelSpec& spec, const Corpus& corpus) {
  const CorpusLosses& losses = corpus.losses;
  return std::any_of(spec.heads.begin(), spec.heads.end(), [&](const HeadSpec& head) {
    const int64_t without = head.tags_words()    ? losses.unclassed_docs[head.task()]
                            : head.categorizes() ? losses.uncategorized_docs
                                                 : losses.unannotated_docs;
    return without < std::ssize(corpus.docs);
  });
}

}  // namespace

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
  Labels labels = predictor.labels();
  CorpusOptions wanted;
  WantAnnotation(predictor.spec(), wanted);
  ASSIGN_OR_RETURN(const Corpus corpus, ReadCorpus(options.input, wanted, predictor.tokenizer(),
                                                   predictor.lexicon(), labels));
  if (!CanScore(predictor.spec(), corpus)) {
    return BadInput(options.input,
                    " has no annotated documents to score against: give documents with what the "
                    "pipeline predicts, such as doc.ents, or use `peertrain predict`");
  }
  const std::vector<Prediction> predictions = predictor.Predict(corpus.docs);
  const double speed = corpus.words / (ProcessSeconds() - start);
  Scorer scorer(predictor.spec(), labels, predictor.lexicon().table());
  for (size_t doc = 0; doc < predictions.size(); ++doc) {
    scorer.Add(corpus.docs[doc], corpus.references[doc], predictions[doc]);
  }
  ASSIGN_OR_RETURN(const Scores scores, scorer.Finish());

  if (!predictor.warning().empty()) PrintWarning(predictor.warning());
  for (const std::string& loss : corpus.losses.Describe()) {
    PrintWarning(absl::StrCat(options.input, ": ", loss));
  }
  PrintLine(absl::StrCat(FormatCount(std::ssize(corpus.docs), "document", "documents"), ", ",
                         FormatCount(corpus.words, "word", "words"), ", ", FormatCount(speed),
                         " words/s\n"));
  PrintScores(scores);
  if (!scores_file) return absl::OkStatus();
  RETURN_IF_ERROR(scores_file->Append(ScoresFileJson(scores, speed)));
  return scores_file->Commit();
}

}  // namespace peertrain::trainer
