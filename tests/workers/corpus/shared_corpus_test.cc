#include "corpus/shared_corpus.h"

#include <filesystem>
#include <future>

#include "given_docs.h"
#include "io/file_offer.h"
#include "scratch_variable.h"
#include "support/scratch_dir.h"

namespace peertrain::trainer {
namespace {

using test::Unwrap;
using namespace std::chrono_literals;

// What one process has read.
struct Sharer : GivenCorpus {
  explicit Sharer(const std::string& path, const CorpusOptions& options = {},
                  const std::vector<std::string>& known_labels = {}) {
    lexicon = Unwrap(Lexicon::Create({"NORM", "SPACY", "SHAPE"}));
    labels.entities = known_labels;
    corpus = Unwrap(ShareCorpus(path, options, {}, tokenizer, lexicon, labels, 0));
  }

  bool took() const { return corpus.offer == nullptr && !corpus.docs.bytes().folder().empty(); }

  StoredCorpus corpus;
};

struct SharingFixture {
  SharingFixture() {
    std::filesystem::copy(PEERTRAIN_SOURCE_DIR "/tests/data/awkward.spacy", path);
  }

  test::ScratchDir data;
  test::ScratchDir scratch;
  ScratchVariable variable{scratch / ""};
  std::string path = data / "a.spacy";
};

TEST_CASE_METHOD(SharingFixture, "A second reader takes the first one's corpus, and outlasts it") {
  auto first = std::make_unique<Sharer>(path);
  const Sharer second(path);
  CHECK((!first->took() && second.took()));
  CHECK(second.lexicon.table().features == first->lexicon.table().features);
  CHECK(second.labels.entities == first->labels.entities);
  CHECK(second.corpus.digest == first->corpus.digest);
  CHECK(second.corpus.word_counts == first->corpus.word_counts);
  CHECK(second.corpus.losses.Describe() == first->corpus.losses.Describe());

  const Corpus expected =
      Unwrap(ReadCorpus(path, {}, first->tokenizer, first->lexicon, first->labels));
  first.reset();
  CHECK(scratch.List().empty());
  const DocStore& docs = second.corpus.docs;
  REQUIRE(docs.size() == expected.docs.size());
  for (int64_t doc = 0; doc < docs.size(); ++doc) {
    CHECK(Unwrap(docs.Read(docs.Whole(doc))).words == expected.docs[doc].words);
    CHECK(Unwrap(docs.ReadReference(doc)) == expected.references[doc]);
  }
}

TEST_CASE_METHOD(SharingFixture, "A corpus is not taken by one who would read it otherwise") {
  const Sharer first(GENERATE(true, false) ? path : data / "");
  CHECK_FALSE(Sharer(path, {.limit = 2}).took());
  CHECK_FALSE(Sharer(path, {}, {"OTHER"}).took());
  std::filesystem::last_write_time(path, std::filesystem::last_write_time(path) + 1s);
  CHECK_FALSE(Sharer(path).took());
  CHECK_FALSE(Sharer(data / "").took());
}

TEST_CASE_METHOD(SharingFixture, "Without a scratch folder, a corpus that fits stays in memory") {
  const ScratchVariable absent(scratch / "absent");
  const Sharer reader(path);
  CHECK(reader.corpus.docs.size() == 5);
  CHECK(reader.corpus.docs.bytes().folder().empty());
}

TEST_CASE_METHOD(SharingFixture, "A taker waits for the maker, but not for ever") {
  const std::unique_ptr<FileOffer> maker = FileOffer::Open("x", 0s);
  REQUIRE(maker->Take().empty());
  CHECK(FileOffer::Open("x", 20ms) == nullptr);

  auto taker = std::async(std::launch::async, [] { return FileOffer::Open("x", 60s); });
  File file = Unwrap(OpenToRead(path));
  maker->Offer(std::array{fileno(file.get())});
  CHECK(taker.get()->Take().size() == 1);

  // As after a kill, when the descriptor's number stands for another file.
  file.reset();
  file = Unwrap(OpenToRead(data.Write("other", "")));
  CHECK(FileOffer::Open("x", 0s)->Take().empty());
}

}  // namespace
}  // namespace peertrain::trainer
