// spaCy 2's training JSON, which the JSON reader gives a paragraph at a time.

#include "fuzz/data_file_fuzzing.h"

using namespace peertrain::test;

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  WriteSeeds(
      *argc, *argv,
      {AsSpacy2Json(SeedDocs()),
       R"({"paragraphs":[{"sentences":[{"tokens":[{"orth":"a","space":" ","ner":"!B-X","dep":"x"}]}]},{"raw":"b c","sentences":[]}]})"});
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  FuzzDataFile({data, size}, Format::kJson);
  return 0;
}
