#include "training/training_data.h"

#include <filesystem>
#include <numeric>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "corpus/shared_corpus.h"
#include "text/string_id.h"
#include "training/console.h"
#include "training/learned_labels.h"
#include "training/memory_bound.h"
#include "vectors/coverage.h"

namespace peertrain::trainer {
namespace {

int64_t CountEntities(const StoredCorpus& corpus) {
  return std::accumulate(corpus.label_entities.begin(), corpus.label_entities.end(), int64_t{0});
}

std::string Sizes(const StoredCorpus& corpus) {
  std::string sizes = absl::StrCat(FormatCount(corpus.docs.size(), "document", "documents"), ", ",
                                   FormatCount(corpus.words, "word", "words"));
  if (corpus.label_entities.empty()) return sizes;
  return absl::StrCat(sizes, ", ", FormatCount(CountEntities(corpus), "entity", "entities"));
}

std::string Digest(uint64_t digest) { return absl::StrCat(absl::Hex(digest, absl::kZeroPad16)); }

absl::StatusOr<StoredCorpus> Read(const CorpusConfig& config, const StoreOptions& store,
                                  Tokenizer& tokenizer, TrainingData& data) {
  absl::StatusOr<StoredCorpus> corpus = ShareCorpus(config.path, config.options, store, tokenizer,
                                                    data.lexicon, data.pipeline.labels);
  if (!corpus.ok()) {
    return absl::Status(corpus.status().code(),
                        absl::StrCat(config.path_key, ": ", corpus.status().message()));
  }
  if (corpus->docs.size() > 0) return corpus;
  const std::string losses = absl::StrJoin(corpus->losses.Describe(), "; ");
  return BadInput(config.path_key, ": ", config.path, " has no documents that can be used",
                  losses.empty() ? "" : absl::StrCat(" (", losses, ")"), ": give another file");
}

void PrintCorpus(const std::string& title, const StoredCorpus& corpus, const std::string& path) {
  PrintLine(absl::StrCat(title, Sizes(corpus), " (", path, ")"));
  for (const std::string& loss : corpus.losses.Describe()) {
    PrintWarning(absl::StrCat(path, ": ", loss));
  }
}

void PrintPieces(const Pieces& pieces) {
  if (pieces.cut_docs == 0) return;
  PrintLine(absl::StrCat("Pieces     ", FormatCount(pieces.cut_docs, "document", "documents"),
                         " of over ", FormatCount(pieces.rule.most_whole, "word", "words"),
                         " cut into ", FormatCount(pieces.cut_pieces), " pieces of up to ",
                         FormatCount(pieces.rule.most_in_piece), ", ", pieces.rule.reason));
}

void PrintVectors(const TrainingData& data) {
  const Vectors* vectors = data.pipeline.vectors.get();
  if (vectors == nullptr) return;
  const std::vector<int64_t>& counts = data.train.word_counts;
  const int column = data.spec().ColumnOf(vectors->attr());
  std::vector<uint64_t> keys(counts.size());
  for (WordId word = 0; word < keys.size(); ++word) {
    keys[word] = data.lexicon.table().Feature(word, column);
  }
  const VectorCoverage coverage = MeasureCoverage(*vectors, keys, counts);
  PrintLine(absl::StrCat(
      "Vectors    ", FormatCount(vectors->rows()), " of width ", vectors->width(), " for ",
      FormatShare(coverage.covered_tokens, coverage.tokens), " of the training words and ",
      FormatShare(coverage.covered_words, coverage.words), " of the distinct ones, ",
      data.spec().uses_vectors() ? "used" : "not used", " in training (", data.notes.vectors, ")"));
  if (data.spec().uses_vectors() && 2 * coverage.covered_tokens < coverage.tokens) {
    PrintWarning(
        "most words have no vector: check that the vectors' language and case are the "
        "corpus's");
  }
}

void PrintTransformer(const TrainingData& data) {
  const TransformerSpec* transformer = data.spec().transformer();
  if (transformer == nullptr) return;
  PrintLine(absl::StrCat("Encoder    ", FormatCount(transformer->shape.depth, "layer", "layers"),
                         " of width ", transformer->shape.width, " (",
                         data.pipeline.transformer->source, ")"));
  int64_t span_words = std::max(data.train.longest_doc, data.dev.longest_doc);
  if (transformer->window > 0) span_words = std::min<int64_t>(span_words, transformer->window);
  if (span_words + 2 <= transformer->most_pieces) return;
  PrintWarning(
      absl::StrCat("spans have up to ", FormatCount(span_words),
                   " words, and the transformer sees only the first ", transformer->most_pieces,
                   " pieces of each, as in spaCy: use strided_spans with a shorter window"));
}

absl::Status PrepareForPretraining(const Config& config, TrainingData& data) {
  constexpr std::string_view kMask = "[MASK]";
  data.pipeline.layout.spec.heads[0].pretraining.mask =
      data.lexicon.Intern(kMask, std::array{TextToken{0, kMask.size()}})[0];

  const int64_t least = config.pretraining.min_length;
  Pieces& pieces = data.pieces;
  const auto short_docs = std::erase_if(
      pieces.all, [&](Piece piece) { return data.train.docs.lengths()[piece.doc] < least; });
  pieces.lengths.clear();
  for (const Piece piece : pieces.all) pieces.lengths.push_back(piece.size());
  if (short_docs == 0) return absl::OkStatus();
  const std::string loss = absl::StrCat(
      config.training.train.path, ": ", FormatCount(short_docs, "document", "documents"),
      " skipped: shorter than the corpus's min_length of ", least);
  if (pieces.all.empty()) return BadInput(loss, ", which leaves none");
  data.notes.warnings.push_back(loss);
  return absl::OkStatus();
}

uint64_t DigestOf(const SpacyTensors& tensors) {
  uint64_t digest = 0;
  for (const auto& [key, tensor] : tensors) {
    digest = Hash64(
        {reinterpret_cast<const char*>(tensor.values.data()), tensor.values.size() * sizeof(float)},
        digest);
  }
  return digest;
}

}  // namespace

absl::StatusOr<TrainingData> LoadTrainingData(const Config& config,
                                              const std::string& tokenizer_dir,
                                              const LoadOptions& options) {
  for (const CorpusConfig* corpus : {&config.training.train, &config.training.dev}) {
    if (std::error_code ignored;
        options.workers > 1 && std::filesystem::is_other(corpus->path, ignored)) {
      return BadInput(corpus->path_key, ": ", corpus->path,
                      " is a pipe or a device, which only one worker can read: save it to a file");
    }
  }
  ASSIGN_OR_RETURN(StartingPoint start, LoadStartingPoint(config, tokenizer_dir));
  ASSIGN_OR_RETURN(Tokenizer tokenizer,
                   Tokenizer::Create(start.pipeline.tokenizer, start.notes.tokenizer));
  ASSIGN_OR_RETURN(Lexicon lexicon,
                   Lexicon::Create(start.pipeline.layout.spec.attrs(), std::move(start.norms)));
  TrainingData data{.pipeline = std::move(start.pipeline),
                    .notes = std::move(start.notes),
                    .transformer = std::move(start.transformer),
                    .lexicon = std::move(lexicon)};

  const int64_t memory = CorpusMemoryBytes(options.max_memory, config.training.max_epochs);
  ASSIGN_OR_RETURN(
      data.train,
      Read(config.training.train, {.memory_bytes = memory, .references = false}, tokenizer, data));
  const PieceRule rule =
      ChoosePieceRule(config.training, data.train.words, options.batches_per_update);
  ASSIGN_OR_RETURN(data.pieces, CutIntoPieces(data.train, rule));
  if (data.pretrains()) {
    RETURN_IF_ERROR(PrepareForPretraining(config, data));
    return data;
  }
  RETURN_IF_ERROR(FitHeads(config, data.train, data.lexicon.table(), data.pipeline));
  RETURN_IF_ERROR(KeepStrings(config, data.pipeline));
  ASSIGN_OR_RETURN(data.dev, Read(config.training.dev, {.memory_bytes = memory}, tokenizer, data));
  return data;
}

void SetFacts(const TrainingData& data, Model& model) {
  const Pipeline& pipeline = data.pipeline;
  std::vector<std::string> labels;
  for (const HeadSpec& head : data.spec().heads) {
    const std::vector<std::string>& names = head.NamesIn(pipeline.labels);
    labels.push_back(absl::StrJoin(names.begin(), names.begin() + head.labels, ", "));
  }
  model.SetFact("labels", absl::StrJoin(labels, "; "));
  model.SetFact("tokenizer rules", Digest(Hash64(pipeline.tokenizer, 0)));
  model.SetFact("training data", absl::StrCat(Sizes(data.train), ", ", Digest(data.train.digest)));
  model.SetFact("dev data", absl::StrCat(Sizes(data.dev), ", ", Digest(data.dev.digest)));
  if (!pipeline.tensors.empty())
    model.SetFact("trained weights", Digest(DigestOf(pipeline.tensors)));
  if (pipeline.transformer) model.SetFact("transformer", Digest(data.transformer.digest()));
  if (pipeline.vectors != nullptr) model.SetFact("vectors", Digest(pipeline.vectors->digest()));
}

void PrintData(const TrainingData& data, const TrainingConfig& training) {
  for (const std::string& line : data.notes.trained_parts) PrintLine(line);
  PrintTransformer(data);
  PrintLine("Tokenizer  " + data.notes.tokenizer);
  PrintCorpus("Train      ", data.train, training.train.path);
  PrintPieces(data.pieces);
  if (!data.pretrains()) PrintCorpus("Dev        ", data.dev, training.dev.path);
  PrintVectors(data);
  for (const std::string& warning : data.notes.warnings) PrintWarning(warning);
  PrintLabels(data.pipeline, data.train, data.dev, training.dev.path);
}

}  // namespace peertrain::trainer
