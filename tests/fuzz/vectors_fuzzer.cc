// Feeds the readers of static vectors. An input is one file, or a vocab folder's files if it has
// kFileBreak in it.

#include <sys/mman.h>
#include <zlib.h>

#include "absl/strings/str_split.h"
#include "fuzz/seeds.h"
#include "support/scratch_dir.h"
#include "text/string_id.h"
#include "vectors/conversion.h"

namespace peertrain::trainer {
namespace {

using namespace std::string_literals;

constexpr char kFileBreak[] = "<next file>";

// The source's path, or nothing for a table that Vectors::Load would not convert.
std::string WriteSource(const std::string& input) {
  static const test::ScratchDir dir;
  std::vector<std::string> files = absl::StrSplit(input, kFileBreak);
  if (files.size() == 1) return dir.Write("file", input);
  const absl::StatusOr<NpyTable> table = ParseNpy(files[0], "vectors");
  if (table.ok() && (table->rows == 0 || table->width == 0)) return "";
  files.resize(4, "{}");
  dir.Write("vectors", files[0]);
  dir.Write("key2row", files[1]);
  dir.Write("strings.json", files[2]);
  dir.Write("vectors.cfg", files[3]);
  return dir / ".";
}

void Convert(const std::string& input) {
  const std::string source = WriteSource(input);
  if (source.empty()) return;
  const absl::StatusOr<MappedVectors> mapped = ConvertVectors(
      source,
      {.create = [](const char* name) { return File(fdopen(memfd_create(name, 0), "w+b")); },
       .stamp_table = [] { return ""; }});
  if (!mapped.ok()) {
    PEERTRAIN_CHECK(absl::IsInvalidArgument(mapped.status()));
    PEERTRAIN_CHECK(std::string(mapped.status().message()).find(source) != std::string::npos);
    return;
  }
  std::vector<float> numbers(mapped->table.width);
  int64_t keys = 0;
  for (const VectorIndex::Slot& slot : mapped->index.slots) {
    if (slot.row < 0) continue;
    ++keys;
    PEERTRAIN_CHECK(mapped->index.Find(slot.key) == slot.row && slot.row < mapped->table.rows);
    mapped->table.CopyRow(slot.row, numbers);
    PEERTRAIN_CHECK(AllFinite(numbers));
  }
  PEERTRAIN_CHECK(keys == mapped->index.header.keys);
  for (const std::string_view word : mapped->index.Words()) {
    PEERTRAIN_CHECK(mapped->index.Find(StringId(word)) >= 0);
  }
}

std::string Gzipped(const std::string& text) {
  const test::ScratchDir dir;
  gzFile file = gzopen((dir / "packed").c_str(), "wb");
  gzputs(file, text.c_str());
  gzclose(file);
  return *ReadFile(dir / "packed");
}

std::vector<std::string> Seeds() {
  const std::string text = "# note\r\n3 2\nthe 0.5 -1e-3 \n. . .\t1\t+2\n#tag nan 4";
  const std::string row = "\0\0\x80\x3F\0\0\0\x40"s;
  const std::string rest = kFileBreak + "\x82\x65\x00\x02\x01"s + kFileBreak + R"(["X"])" +
                           kFileBreak + R"({"mode":"default","attr":66})";
  std::string doubles = NpyHeader(2, 1);
  doubles.replace(doubles.find("<f4"), 3, "<f8").replace(doubles.find("False"), 5, "True ");
  return {text,
          Gzipped(text),
          "\xEF\xBB\xBFit 1 2 3\rof 4 5 6\r",
          "\xFF\xFEx\0 \0001\0 \0002\0\n\0"s,
          "2 2\nthe " + row + "\nof " + row,
          "5 2 4 5 2 21 < >\n",
          NpyHeader(2, 2) + row + row + rest,
          doubles + row + row + rest};
}

}  // namespace
}  // namespace peertrain::trainer

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  peertrain::test::WriteSeeds(*argc, *argv, peertrain::trainer::Seeds());
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  peertrain::trainer::Convert({reinterpret_cast<const char*>(data), size});
  return 0;
}
