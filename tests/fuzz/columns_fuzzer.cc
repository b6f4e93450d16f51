// CoNLL and IOB files.

#include "fuzz/data_file_fuzzing.h"

using namespace peertrain::test;

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  WriteSeeds(
      *argc, *argv,
      {AsColumns(SeedDocs(), Scheme::kIob1, " "), AsColumns(SeedDocs(), Scheme::kBiluo, "\t"),
       "# newdoc\n1\ta\tB-X\t-\n2\tb\tO\tI-Y\n", "a\tB-X\tB-Y\tO\t\nb\tO\tI-Y\tO\t\n",
       "word tag\na DT B-NP O\nb NN I-NP PERSON\nc NN O O\n", "a|DT|O b|NN|B-X\nc|I-X\n",
       "sentence,word,pos,tag\n1,\"\"\"\",DT,O\n,b,NN,B-X\n2,c,NN,O\n",
       "d1\t1-1\t\"\"\"\"\tO\nd1\t2-1\tb\tB-X\n"});
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  FuzzDataFile({data, size}, Format::kColumns);
  return 0;
}
