#include "training/training_data.h"

#include <numeric>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "corpus/shared_corpus.h"
#include "text/string_id.h"
#include "training/console.h"
#include "training/memory_bound.h"

namespace peertrain::trainer {
namespace {

int64_t CountEntities(const StoredCorpus& corpus) {
  return std::accumulate(corpus.label_entities.begin(), corpus.label_entities.end(), int64_t{0});
}

std::string Sizes(const StoredCorpus& corpus) {
  return absl::StrCat(FormatCount(corpus.docs.size(), "document", "documents"), ", ",
                      FormatCount(corpus.words, "word", "words"), ", ",
                      FormatCount(CountEntities(corpus), "entity", "entities"));
}

std::string Digest(uint64_t digest) { return absl::StrCat(absl::Hex(digest, absl::kZeroPad16)); }

absl::StatusOr<StoredCorpus> Read(const CorpusConfig& config, const StoreOptions& store,
                                  Tokenizer& tokenizer, TrainingData& data) {
  absl::StatusOr<StoredCorpus> corpus =
      ShareCorpus(config.path, config.options, store, tokenizer, data.lexicon, data.labels);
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

}  // namespace

absl::StatusOr<TrainingData> LoadTrainingData(const Config& config,
                                              const std::string& tokenizer_dir,
                                              const LoadOptions& options) {
  ASSIGN_OR_RETURN(ChosenRules rules, ChooseRules(tokenizer_dir, config.layout.lang));
  ASSIGN_OR_RETURN(Tokenizer tokenizer, Tokenizer::Create(rules.bytes, rules.description));
  ASSIGN_OR_RETURN(Lexicon lexicon, Lexicon::Create(config.layout.spec.attrs));
  TrainingData data{.rules = std::move(rules), .lexicon = std::move(lexicon)};

  const CorpusConfig& train = config.training.train;
  const int64_t memory = CorpusMemoryBytes(options.max_memory, config.training.max_epochs);
  ASSIGN_OR_RETURN(data.train,
                   Read(train, {.memory_bytes = memory, .references = false}, tokenizer, data));
  if (CountEntities(data.train) == 0) {
    return BadInput(train.path_key, ": ", train.path,
                    " has no entities to learn from: save documents whose doc.ents are set");
  }
  data.moves = MovesFromCounts(data.labels.entities, data.train.label_tokens);
  const PieceRule rule =
      ChoosePieceRule(config.training, data.train.words, options.batches_per_update);
  ASSIGN_OR_RETURN(data.pieces, CutIntoPieces(data.train, rule));
  ASSIGN_OR_RETURN(data.dev, Read(config.training.dev, {.memory_bytes = memory}, tokenizer, data));
  return data;
}

void SetFacts(const TrainingData& data, Model& model) {
  model.SetFact("labels", absl::StrJoin(data.moves.labels, ", "));
  model.SetFact("tokenizer rules", Digest(Hash64(data.rules.bytes, 0)));
  model.SetFact("training data", absl::StrCat(Sizes(data.train), ", ", Digest(data.train.digest)));
  model.SetFact("dev data", absl::StrCat(Sizes(data.dev), ", ", Digest(data.dev.digest)));
}

void PrintData(const TrainingData& data, const TrainingConfig& training) {
  PrintLine("Tokenizer  " + data.rules.description);
  PrintCorpus("Train      ", data.train, training.train.path);
  PrintPieces(data.pieces);
  PrintCorpus("Dev        ", data.dev, training.dev.path);
  const size_t learned = data.moves.labels.size();
  std::vector<std::string> counts;
  for (size_t label = 0; label < learned; ++label) {
    counts.push_back(absl::StrCat(data.labels.entities[label], " (",
                                  FormatCount(data.train.label_entities[label]), ")"));
  }
  PrintLine("Labels     " + absl::StrJoin(counts, ", "));
  if (learned < data.labels.entities.size()) {
    PrintWarning(absl::StrCat(
        training.dev.path, " has labels that the training data lacks, which count as missed: ",
        absl::StrJoin(data.labels.entities.begin() + learned, data.labels.entities.end(), ", ")));
  }
  if (CountEntities(data.dev) == 0) {
    PrintWarning(training.dev.path + " has no entities, so every score will be 0");
  }
}

}  // namespace peertrain::trainer
