// CoNLL-U.

#include "fuzz/data_file_fuzzing.h"

using namespace peertrain::test;

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  WriteSeeds(*argc, *argv,
             {AsConllu(SeedDocs()),
              "1-2 du _ _ _ _ _ _ _ SpaceAfter=No\n1 de de ADP _ _ 3 case _ B-X\n2 le le DET D "
              "A=b,a 3 det _ _\n2.1 x _ _ _ _ _ _ _ _\n3-4 ab _ _ _ _ _ _ _ _\n3 a _ X _ _ 0 _ _ "
              "_\n4 b _ X _ _ 3 _ _ name=O\n"});
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  FuzzDataFile({data, size}, Format::kConllu);
  return 0;
}
