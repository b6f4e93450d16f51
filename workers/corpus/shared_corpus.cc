#include "corpus/shared_corpus.h"

#include <filesystem>
#include <optional>

#include "base/status.h"
#include "corpus/corpus_catalog.h"
#include "io/file_offer.h"
#include "io/user_cache.h"
#include "text/string_id.h"

namespace peertrain::trainer {
namespace {

// A reader that takes longer is taken to hang. They manage ten times this rate.
constexpr std::chrono::seconds kLeastPatience(60);
constexpr int64_t kSlowestBytesPerSecond = 1 << 20;

struct SourceFiles {
  std::string stamps;
  int64_t bytes = 0;
};

// Nothing if one has no stamp that follows its content, as a pipe has not.
std::optional<SourceFiles> Survey(std::span<const std::string> paths) {
  SourceFiles files;
  for (const std::string& path : paths) {
    std::error_code error;
    const uintmax_t bytes = std::filesystem::file_size(path, error);
    if (error) return std::nullopt;
    files.bytes += static_cast<int64_t>(bytes);
    absl::StrAppend(&files.stamps, path, " ", FileStamp(path));
  }
  return files;
}

struct OfferedCorpus {
  SpillingBytes catalog{0};
  std::unique_ptr<FileOffer> offer;
};

}  // namespace

absl::StatusOr<StoredCorpus> ShareCorpus(const std::string& path, const CorpusOptions& options,
                                         const StoreOptions& store, Tokenizer& tokenizer,
                                         Lexicon& lexicon, Labels& labels,
                                         int64_t least_shared_bytes) {
  const auto read = [&](int64_t memory_bytes) -> absl::StatusOr<StoredCorpus> {
    ASSIGN_OR_RETURN(const std::unique_ptr<DocReader> reader, DocReader::Open(path, tokenizer));
    return StoreCorpus(*reader, options, {memory_bytes, store.references}, tokenizer, lexicon,
                       labels);
  };
  ASSIGN_OR_RETURN(const std::vector<std::string> paths, ListDataFiles(path));
  const std::optional<SourceFiles> files = Survey(paths);
  if (!files || files->bytes < least_shared_bytes) return read(store.memory_bytes);
  const uint64_t key =
      Hash64(absl::StrCat(FileStamp("/proc/self/exe"), tokenizer.digest(), files->stamps),
             CorpusCatalog::DigestOfStart(options, store.references, lexicon, labels));
  const auto offered = std::make_shared<OfferedCorpus>();
  offered->offer =
      FileOffer::Open(absl::StrCat(absl::Hex(key), ".offer"),
                      kLeastPatience + std::chrono::seconds(files->bytes / kSlowestBytesPerSecond));
  if (!offered->offer) return read(store.memory_bytes);
  if (std::vector<File> taken = offered->offer->Take(); !taken.empty()) {
    return CorpusCatalog::Read(SpillingBytes(std::move(taken.front())), std::move(taken.back()),
                               lexicon, labels);
  }

  absl::StatusOr<StoredCorpus> corpus = read(0);
  if (absl::IsResourceExhausted(corpus.status())) {
    // No room on disk, but memory may do. The words and labels so far would have come anyway.
    offered->offer.reset();
    return read(store.memory_bytes);
  }
  if (!corpus.ok()) return corpus;
  ASSIGN_OR_RETURN(const int docs,
                   CorpusCatalog::Write(*corpus, lexicon, labels, offered->catalog));
  ASSIGN_OR_RETURN(const int catalog, offered->catalog.Finish());
  offered->offer->Offer(std::array{catalog, docs});
  corpus->offer = offered;
  return corpus;
}

}  // namespace peertrain::trainer
