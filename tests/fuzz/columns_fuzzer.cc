// CoNLL and IOB files.

#include "fuzz/data_file_fuzzing.h"

using namespace peertrain::test;

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  WriteSeeds(
      *argc, *argv,
      {AsColumns(SeedDocs(), Scheme::kIob1, " "), AsColumns(SeedDocs(), Scheme::kBiluo, "\t"),
       "# newdoc\n1\ta\tB-X\t-\n2\tb\tO\tI-Y\n", "a\tB-X\tB-Y\tO\t\nb\tO\tI-Y\tO\t\n",
       "word tag\na DT B-NP O\nb NN I-NP PERSON\nc NN O O\n", "a|DT|O b|NN|B-X\nc|I-X\n"});
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  FuzzDataFile({data, size}, Format::kColumns);
  return 0;
}
