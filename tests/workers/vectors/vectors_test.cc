#include <fstream>
#include <future>
#include <sstream>

#include "io/files.h"
#include "text/pipeline_path.h"
#include "vector_samples.h"
#include "vectors/coverage.h"

namespace peertrain::trainer {
namespace {

namespace fs = std::filesystem;
using test::CheckBadInput;
using test::Unwrap;

SampleTable Pets() { return {{"cat", "dog"}, {{1, 2}, {3, 4}}}; }

// The file that the vectors' table is mapped from, and its inode.
std::pair<std::string, uint64_t> MappedTable(const Vectors& vectors) {
  const auto address = reinterpret_cast<uintptr_t>(vectors.Row(0));
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    std::istringstream fields(line);
    uintptr_t begin = 0;
    uintptr_t end = 0;
    char dash = 0;
    std::string skipped;
    std::pair<std::string, uint64_t> file;
    fields >> std::hex >> begin >> dash >> end >> skipped >> skipped >> skipped;
    std::getline(fields >> std::dec >> file.second >> std::ws, file.first);
    if (begin <= address && address < end) return file;
  }
  return {};
}

std::string CachedTable(const std::string& source) {
  return MappedTable(*Unwrap(Vectors::Load(source))).first;
}

TEST_CASE("Vectors are found in a pipeline, its vocab, and a package's folders") {
  VectorsScratch dir;
  const std::string pipeline = "en_pets/en_pets-1.0";
  Pets().WriteVocab(dir, pipeline + "/vocab");
  dir.Write(pipeline + "/config.cfg", "");
  for (const char* meta : {"meta.json", "en_pets/meta.json"}) {
    dir.Write(meta, R"({"lang": "en", "name": "pets", "version": "1.0"})");
  }
  for (const std::string& source : std::vector<std::string>{
           pipeline, pipeline + "/vocab", pipeline + "/vocab/vectors", "en_pets", "."}) {
    CAPTURE(source);
    CheckHolds(*Unwrap(Vectors::Load(dir / source)), Pets());
  }
  CHECK(Unwrap(FindPipeline(dir / "en_pets")) == dir / pipeline);
}

TEST_CASE("What is no pipeline is told so") {
  VectorsScratch dir;
  fs::create_directories(dir / "out/model-best");
  dir.Write("out/model-best/config.cfg", "");
  CheckBadInput(FindPipeline(dir / "out"), "Name " + dir / "out/model-best");
  CheckBadInput(FindPipeline(dir.Write("model.tar.gz", "")), "is a file");
  CheckBadInput(Vectors::Load(dir / "missing.txt"), "cannot read " + dir / "missing.txt");
  CheckBadInput(Vectors::Load("en_no_such_package"), "no file or folder en_no_such_package");
}

TEST_CASE("A pipeline without vectors gives an empty table") {
  VectorsScratch dir;
  dir.Write("config.cfg", "");
  const auto vectors = Unwrap(Vectors::Load(dir / "."));
  CHECK(vectors->rows() == 0);
  CHECK(vectors->Find(StringId("cat")) == -1);
  CHECK(vectors->VocabFiles().empty());
}

TEST_CASE("A vocab folder that cannot be used is refused by file and cause") {
  VectorsScratch dir;
  const std::string vocab = Pets().WriteVocab(dir, "vocab");
  const auto [name, bytes, message] = GENERATE(table<std::string, std::string, std::string>(
      {{"vectors.cfg", R"({"mode": "floret"})", "holds floret vectors"},
       {"vectors.cfg", R"({"attr": "LEMMA"})", "cannot look vectors up by this attr"},
       {"vectors", NpyHeader(2, 2), "vectors is damaged: it ends 16 bytes early"},
       {"key2row", "\x81\x01\x02", "entry 1 is not a key and one of the 2 rows"},
       {"key2row", "\x82\x01", "key2row is damaged"},
       {"strings.json", "[", "strings.json is damaged"}}));
  dir.Write("vocab/" + name, bytes);
  CheckBadInput(Vectors::Load(vocab), message);
}

TEST_CASE("The files for a pipeline's vocab hold the same vectors") {
  VectorsScratch dir;
  const auto vectors = Unwrap(dir.Load("cat 1 2\ndog 3 4\n"));
  fs::create_directory(dir / "saved");
  for (const auto& [name, bytes] : vectors->VocabFiles()) {
    dir.Write("saved/" + name, std::string(bytes));
  }
  const auto saved = Unwrap(Vectors::Load(dir / "saved"));
  CheckHolds(*saved, Pets());
  CHECK(saved->digest() == vectors->digest());
  CHECK(Unwrap(dir.Load("cat 1 2\ndog 3 5\n"))->digest() != vectors->digest());
  CHECK(Unwrap(dir.Load("dog 1 2\ncat 3 4\n"))->digest() != vectors->digest());
}

TEST_CASE("The cache of vectors") {
  VectorsScratch dir;
  const std::string source = dir.Write("pets.txt", "cat 1 2\ndog 3 4\n");

  SECTION("converts once for loads at the same time and after") {
    const auto load = [&] {
      const auto vectors = Vectors::Load(source);
      // The mapping keeps the inode's number from being used again.
      return std::pair(vectors, vectors.ok() ? MappedTable(**vectors).second : 0);
    };
    std::vector<std::shared_future<decltype(load())>> loads(4);
    for (auto& loading : loads) loading = std::async(std::launch::async, load);
    for (const auto& loading : loads) {
      CheckHolds(*Unwrap(loading.get().first), Pets());
      CHECK(loading.get().second == load().second);
    }
  }
  SECTION("follows a changed source, and drops the old entry once it is not in use") {
    const std::string old_table = CachedTable(source);
    auto in_use = Unwrap(Vectors::Load(source));
    dir.Write("pets.txt", "cat 5 6\n");
    CheckHolds(*Unwrap(Vectors::Load(source)), {{"cat"}, {{5, 6}}});
    CheckHolds(*in_use, Pets());
    CHECK(fs::exists(old_table));
    in_use.reset();
    REQUIRE_OK(dir.Load("bird 1 2\n"));
    CHECK(!fs::exists(old_table));
  }
  SECTION("mends damage") {
    const fs::path file =
        fs::path(CachedTable(source)).replace_filename(GENERATE("vectors", "index"));
    fs::resize_file(file, fs::file_size(file) - 1);
    CheckHolds(*Unwrap(Vectors::Load(source)), Pets());
  }
  SECTION("is done without where it cannot be written, with a warning") {
    dir.Write("cache", "");
    const bool has_temporary = GENERATE(true, false);
    if (!has_temporary) setenv("TMPDIR", source.c_str(), 1);
    const auto vectors = Unwrap(Vectors::Load(source));
    CheckHolds(*vectors, Pets());
    REQUIRE(vectors->warnings().size() == 1);
    CHECK(vectors->warnings()[0].find(has_temporary ? "peertrain-cache-" : "memory") != -1);
  }
}

TEST_CASE("Coverage counts distinct words and their occurrences") {
  VectorsScratch dir;
  const std::vector<uint64_t> keys = {StringId("cat"), StringId("cow"), StringId("cat"),
                                      StringId("dog")};
  const VectorCoverage coverage = MeasureCoverage(*Unwrap(dir.Load("cat 1 2\ndog 3 4\n")), keys,
                                                  std::vector<int64_t>{5, 3, 1, 0});
  CHECK(coverage.words == 2);
  CHECK(coverage.covered_words == 1);
  CHECK(coverage.tokens == 9);
  CHECK(coverage.covered_tokens == 6);
}

}  // namespace
}  // namespace peertrain::trainer
