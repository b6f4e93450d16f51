// Tables of vectors, and the files that hold them.
#pragma once

#include <zlib.h>

#include <cstdlib>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "io/msgpack.h"
#include "support/scratch_dir.h"
#include "support/test.h"
#include "text/string_id.h"
#include "vectors/npy.h"
#include "vectors/vectors.h"

namespace peertrain::trainer {

struct SampleTable {
  std::vector<std::string> words;
  std::vector<std::vector<float>> rows;

  int width() const { return static_cast<int>(rows[0].size()); }
  std::string Header() const { return absl::StrCat(rows.size(), " ", width()); }

  std::string Line(size_t row, const std::string& gap = " ") const {
    std::string line = words[row];
    for (const float value : rows[row]) absl::StrAppendFormat(&line, "%s%.9g", gap, value);
    return line;
  }
  std::string Numbers(size_t row) const {
    return {reinterpret_cast<const char*>(rows[row].data()), rows[row].size() * sizeof(float)};
  }
  std::string Binary(const std::string& after_row) const {
    std::string bytes = Header() + "\n";
    for (size_t i = 0; i < rows.size(); ++i) bytes += words[i] + " " + Numbers(i) + after_row;
    return bytes;
  }

  // Returns the folder's path.
  std::string WriteVocab(const test::ScratchDir& dir, const std::string& folder) const {
    std::filesystem::create_directories(dir / folder);
    std::string table = NpyHeader(static_cast<int64_t>(rows.size()), width());
    MsgWriter keys;
    keys.Map(rows.size());
    for (size_t i = 0; i < rows.size(); ++i) {
      table += Numbers(i);
      keys.Integer(StringId(words[i])).Integer(i);
    }
    dir.Write(folder + "/vectors", table);
    dir.Write(folder + "/key2row", keys.Take());
    return dir / folder;
  }
};

inline SampleTable RandomTable(std::mt19937& random) {
  const std::vector<std::string> stems = {"cat", "#",  "#tag", "ü",     "日本",
                                          "😀",   "1e", "-",    "\u00A0"};
  std::vector<std::string> words = {"ORG", "#", "2024", "nan", ",", "0.5", "</s>", "-DOCSTART-"};
  const size_t rows = 1 + random() % 400;
  while (words.size() < rows) {
    words.push_back(absl::StrCat(stems[random() % stems.size()], words.size()));
  }
  std::shuffle(words.begin(), words.end(), random);
  words.resize(rows);
  SampleTable table = {.words = words};
  const size_t width = 2 + random() % (random() % 2 == 0 ? 3 : 100);
  std::normal_distribution<float> normal;
  for (size_t i = 0; i < rows; ++i) {
    table.rows.emplace_back(width);
    for (float& value : table.rows.back()) value = random() % 20 == 0 ? 0 : normal(random);
  }
  return table;
}

inline void CheckHolds(const Vectors& vectors, const SampleTable& table) {
  REQUIRE(vectors.width() == table.width());
  REQUIRE(vectors.keys() == table.words.size());
  std::vector<std::vector<float>> found;
  for (const std::string& word : table.words) {
    const int64_t row = vectors.Find(StringId(word));
    if (row < 0) FAIL("no vector for " << word);
    found.emplace_back(vectors.Row(row), vectors.Row(row) + vectors.width());
  }
  CHECK((found == table.rows));
  CHECK(vectors.Find(StringId("not there")) == -1);
}

// A scratch folder that is also the cache's and the temporary one.
class VectorsScratch : public test::ScratchDir {
 public:
  VectorsScratch() {
    setenv("XDG_CACHE_HOME", (*this / "cache").c_str(), 1);
    setenv("TMPDIR", (*this / "").c_str(), 1);
  }
  ~VectorsScratch() { setenv("TMPDIR", temporary_.c_str(), 1); }

  absl::StatusOr<std::shared_ptr<const Vectors>> Load(const std::string& bytes) {
    return Vectors::Load(Write(absl::StrCat("file", ++files_), bytes));
  }

  std::string Gzip(const std::string& bytes) const {
    const std::string path = *this / "packed";
    gzFile file = gzopen(path.c_str(), "wb");
    gzwrite(file, bytes.data(), bytes.size());
    gzclose(file);
    std::ifstream packed(path, std::ios::binary);
    return {std::istreambuf_iterator<char>(packed), {}};
  }

 private:
  std::string temporary_ = std::filesystem::temp_directory_path();
  int files_ = 0;
};

}  // namespace peertrain::trainer
