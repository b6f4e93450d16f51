// JSON lines and arrays.

#include "fuzz/data_file_fuzzing.h"

using namespace peertrain::test;

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  WriteSeeds(
      *argc, *argv,
      {absl::StrJoin(AsJsonRecords(SeedDocs(), false), "\n"),
       "[" + absl::StrJoin(AsJsonRecords(SeedDocs(), true), ",\n") + "]",
       R"({"text":"é  b\ud83d","ents":[[0,2,"X"],[0,4,"Y"]],"missing":[[3,4]],"sents":[[0,1],[3,4]],"n":NaN})",
       R"({"text":"a b","tokens":[{"start":0,"end":1,"morph":""},{"start":2,"end":3,"ws":true}],"accept":[1],"options":[{"id":2}]})",
       R"([{"tokens":[{"text":"a","tag":"T"},"b"],"text":"a b"}])",
       R"({"words":["a","b"],"ner_tags":["B-X",null],"spaces":[1,0],"sent_starts":[1,1],"label":"A","answer":"reject"})",
       R"(["a b",{"entities":["U-X","-"],"tags":["A","B"],"pos":["X","Y"],"morphs":["a=b","c"]}])"});
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  FuzzDataFile({data, size}, Format::kJson);
  return 0;
}
