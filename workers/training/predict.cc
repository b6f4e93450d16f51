#include "training/predict.h"

#include <future>

#include "base/status.h"
#include "formats/doc_reader.h"
#include "formats/doc_writer.h"
#include "formats/predicted_doc.h"
#include "training/console.h"
#include "training/predictor.h"

namespace peertrain::trainer {
namespace {

using DocChunk = std::vector<AnnotatedDoc>;

// Three chunks are in memory at a time.
constexpr int64_t kChunkWords = 100'000;

// Empty at the input's end.
absl::StatusOr<DocChunk> ReadChunk(DocReader& reader) {
  DocChunk chunk;
  for (int64_t words = 0; words < kChunkWords;) {
    ASSIGN_OR_RETURN(std::optional<AnnotatedDoc> doc, reader.Next());
    if (!doc) break;
    words += doc->source.tokens.size() + 1;
    chunk.push_back(*std::move(doc));
  }
  return chunk;
}

absl::Status WriteChunk(const DocChunk& chunk, DocWriter& writer) {
  for (const AnnotatedDoc& doc : chunk) RETURN_IF_ERROR(writer.Add(doc));
  return absl::OkStatus();
}

void PredictChunk(Predictor& predictor, DocChunk& chunk) {
  std::vector<Doc> docs;
  docs.reserve(chunk.size());
  for (const AnnotatedDoc& doc : chunk) {
    docs.push_back({.words = predictor.lexicon().Intern(doc.source.text, doc.source.tokens)});
  }
  const std::vector<Prediction> predictions = predictor.Predict(docs);
  for (size_t i = 0; i < chunk.size(); ++i) {
    SetPrediction(predictions[i], predictor.labels(), predictor.finds_entities(), chunk[i]);
  }
}

}  // namespace

absl::Status Predict(const InferenceOptions& options) {
  RETURN_IF_ERROR(CheckSparesInput(options.input, options.output));
  ASSIGN_OR_RETURN(Predictor predictor, Predictor::Load(options.model, options.threads));
  ASSIGN_OR_RETURN(const auto reader,
                   DocReader::Open(options.input, predictor.tokenizer(), {.text_only = true}));
  ASSIGN_OR_RETURN(const auto writer, DocWriter::Open(options.output));

  // With several workers, the chunk before is written and the next is read while one is predicted.
  const std::launch policy = options.threads > 1 ? std::launch::async : std::launch::deferred;
  int64_t docs = 0;
  int64_t entities = 0;
  DocChunk done;
  ASSIGN_OR_RETURN(DocChunk chunk, ReadChunk(*reader));
  while (!chunk.empty()) {
    auto written = std::async(policy, [&] { return WriteChunk(done, *writer); });
    auto next = std::async(policy, [&] { return ReadChunk(*reader); });
    PredictChunk(predictor, chunk);
    docs += chunk.size();
    for (const AnnotatedDoc& doc : chunk) entities += doc.entities.size();
    RETURN_IF_ERROR(written.get());
    done = std::move(chunk);
    ASSIGN_OR_RETURN(chunk, next.get());
  }
  RETURN_IF_ERROR(WriteChunk(done, *writer));
  RETURN_IF_ERROR(writer->Finish());

  if (!predictor.warning().empty()) PrintWarning(predictor.warning());
  for (const std::string& warning : reader->Warnings()) PrintWarning(warning);
  PrintLine(absl::StrCat("Wrote ", FormatCount(docs, "document", "documents"),
                         entities > 0 ? " with " + FormatCount(entities, "entity", "entities") : "",
                         " to ", options.output));
  return absl::OkStatus();
}

}  // namespace peertrain::trainer
