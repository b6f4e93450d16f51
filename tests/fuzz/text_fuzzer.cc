// Plain text, and all that comes before a reader: gzip, encodings, and telling formats apart.

#include "fuzz/data_file_fuzzing.h"
#include "io/zlib_stream.h"

using namespace peertrain::test;

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  WriteSeeds(*argc, *argv,
             {"Two lines\r\nof téxt.\r",
              std::string("\xFF\xFE"
                          "a\0\x3D\xD8\x69\xDC\n\0",
                          10),
              std::string("\x1F\x8B\x08\0\0\0\0\0\0\3\x4B\4\0\x43\xBE\xB7\xE8\1\0\0\0", 21),
              "\xEF\xBB\xBF# a\n[{\"text\": \"a\"}]", "text,label\na,b\n", "a O\nb B-X\n",
              "1 a _ X _ _ 0 _ _ _\n", peertrain::trainer::ZlibCompress("\x80")});
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  FuzzDataFile({data, size}, std::nullopt);
  return 0;
}
