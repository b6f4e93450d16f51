// DocBin. The input is a file's content before compression, where mutations mean something.

#include "fuzz/data_file_fuzzing.h"
#include "io/zlib_stream.h"
#include "support/scratch_dir.h"

namespace {

std::string Unpacked(const std::string& path) {
  using namespace peertrain::trainer;
  return std::string(Inflate(*ByteStream::Open(path), path)->Peek(SIZE_MAX));
}

}  // namespace

using namespace peertrain::test;

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  const ScratchDir dir;
  const auto writer = *peertrain::trainer::DocWriter::Open(dir / "a.spacy");
  PEERTRAIN_CHECK(writer->Add(SeedDocs()[0]).ok() && writer->Finish().ok());
  WriteSeeds(
      *argc, *argv,
      {Unpacked(PEERTRAIN_SOURCE_DIR "/tests/data/awkward.spacy"), Unpacked(dir / "a.spacy")});
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  FuzzDataFile(peertrain::trainer::ZlibCompress({data, size}), Format::kDocBin);
  return 0;
}
