// CSV.

#include "fuzz/data_file_fuzzing.h"

using namespace peertrain::test;

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  WriteSeeds(
      *argc, *argv,
      {AsCsv(SeedDocs(), ","), AsCsv(SeedDocs(), "\t"),
       "sep=;\nTitle\ntext;a;b;\n\"x\ny\";0,5;yes;\n# c\n;;\n", "sentence|labels\nx|[a, b]\n",
       "text\ttopic\tx\ty\n\"a\t1.0\t0\tNaN\nb\"\t0\t1\t1\n"});
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  FuzzDataFile({data, size}, Format::kCsv);
  return 0;
}
