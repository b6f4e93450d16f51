// Gives the checkpoint reader any bytes. An input's first byte says whether the sizes and checksums
// of the rest are put right first, since hardly a mutation would get past them otherwise.
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <string>

#include "absl/strings/str_cat.h"
#include "base/check.h"
#include "checkpoint/checkpoint_file.h"
#include "fuzz/seeds.h"

namespace peertrain::test {
namespace {

constexpr char kRepairSizes = 1;
constexpr char kRepairChecksums = 2;

// From docs/checkpoint-format.md.
constexpr size_t kSizesAt = 16;
constexpr size_t kHeaderAt = 32;
constexpr size_t kFrameBytes = 40;

class MemoryFile {
 public:
  MemoryFile() { PEERTRAIN_CHECK(descriptor_ >= 0); }
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile() { close(descriptor_); }

  std::string path() const { return absl::StrCat("/proc/self/fd/", descriptor_); }

  void Fill(const std::string& bytes) const {
    PEERTRAIN_CHECK(write(descriptor_, bytes.data(), bytes.size()) == std::ssize(bytes));
  }
  std::string Contents() const {
    std::string bytes(lseek(descriptor_, 0, SEEK_END), '\0');
    PEERTRAIN_CHECK(pread(descriptor_, bytes.data(), bytes.size(), 0) == std::ssize(bytes));
    return bytes;
  }

 private:
  int descriptor_ = memfd_create("checkpoint", MFD_CLOEXEC);
};

std::string Written(const CheckpointHeader& header, const CheckpointWriter::ReadFloats& read) {
  const MemoryFile file;
  PEERTRAIN_CHECK(checkpoint::WriteFile(file.path(), header, read).ok());
  return file.Contents();
}

void Repair(char repairs, std::string& file) {
  if (file.size() < kFrameBytes) return;
  const uint64_t room = file.size() - kFrameBytes;
  uint64_t sizes[2];
  std::memcpy(sizes, &file[kSizesAt], sizeof sizes);
  const uint64_t floats = std::min(sizes[1], room / sizeof(float));
  const uint64_t header_bytes = room - floats * sizeof(float);
  if ((repairs & kRepairSizes) != 0) {
    sizes[0] = header_bytes;
    sizes[1] = floats;
    std::memcpy(&file[kSizesAt], sizes, sizeof sizes);
  }
  if ((repairs & kRepairChecksums) == 0) return;
  const auto seal = [&](size_t begin, size_t end) {
    const uint32_t sum = crc32_z(0, reinterpret_cast<const Bytef*>(&file[begin]), end - begin);
    std::memcpy(&file[end], &sum, sizeof sum);
  };
  seal(0, kSizesAt - sizeof(uint32_t));
  seal(kSizesAt, kHeaderAt + header_bytes);
  seal(kHeaderAt + header_bytes + sizeof(uint32_t), file.size() - sizeof(uint32_t));
}

std::string Seed(const CheckpointHeader& header) {
  return char{kRepairSizes | kRepairChecksums} +
         Written(header, [](int64_t, std::span<float> floats) {
           std::ranges::fill(floats, 0.5F);
           return absl::OkStatus();
         });
}

void Run(const std::string& input) {
  if (input.empty()) return;
  std::string bytes = input.substr(1);
  Repair(input[0], bytes);
  const MemoryFile file;
  file.Fill(bytes);
  const absl::StatusOr<Checkpoint> read = checkpoint::ReadFile(file.path());
  if (!read.ok()) {
    PEERTRAIN_CHECK(absl::IsDataLoss(read.status()) || absl::IsUnimplemented(read.status()));
    return;
  }
  // A checkpoint has one spelling, so no byte of what is accepted can have been passed over.
  PEERTRAIN_CHECK(bytes == Written(read->header, [&](int64_t offset, std::span<float> floats) {
                    return read->floats->Read(offset, floats);
                  }));
}

}  // namespace
}  // namespace peertrain::test

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  const peertrain::CheckpointHeader under_way = {
      .heritage = {.workers = 2, .facts = {{"data", "digest"}, {"seed", "1"}}},
      .bookmark = {.progress = {.position = 8,
                                .version = 4,
                                .steps = 4,
                                .stats = {.batches = 8, .gradients_used = 8, .loss = 1.5}},
                   .paused_at = 4,
                   .states = {"best", ""}},
      .floats = 6};
  peertrain::test::WriteSeeds(*argc, *argv,
                              {peertrain::test::Seed({}), peertrain::test::Seed(under_way)});
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  peertrain::test::Run({reinterpret_cast<const char*>(data), size});
  return 0;
}
