#include "base/cuda/uploader.h"

#include <numeric>
#include <random>
#include <vector>

#include "cuda_emulator/counts.h"
#include "cuda_emulator/planted_failure.h"
#include "cuda_emulator/tests/owned.h"
#include "support/test.h"

namespace peertrain::test {
namespace {

using emulator::Counts;
using emulator::ReadCounts;

constexpr size_t kBytes = 20000;

struct Uploads {
  Uploads() { std::iota(host.begin(), host.end(), 0); }

  void Next(size_t bytes) {
    uploader.Upload(host.data() + sent, bytes, on_device + sent);
    sent += bytes;
  }
  bool Arrived() const {
    return OnHost(on_device, sent) == std::vector(host.begin(), host.begin() + sent);
  }

  std::vector<uint8_t> host = std::vector<uint8_t>(kBytes);
  Owned<uint8_t> on_device = Uninitialized<uint8_t>(kBytes);
  Owned<CUstream_st> stream = NewStream();
  cuda::Errors errors;
  cuda::Uploader uploader{errors, stream};
  size_t sent = 0;
};

TEST_CASE("Uploads arrive whole when they outrun and outgrow the pinned memory") {
  Uploads uploads;
  std::mt19937 random(GENERATE(1, 2, 3));
  for (size_t most = 1; uploads.sent + most < kBytes; ++most) uploads.Next(random() % most);
  CHECK(uploads.errors.message().empty());
  CHECK(uploads.Arrived());
}

TEST_CASE("Uploads within the reserve neither wait nor allocate") {
  constexpr size_t kReserve = 100;
  Uploads uploads;
  uploads.uploader.Reserve(kReserve);
  std::mt19937 random(GENERATE(1, 2, 3));
  const Counts before = ReadCounts().value();
  constexpr int kRounds = kBytes / kReserve;
  for (int round = 0; round < kRounds; ++round) {
    for (size_t left = kReserve, bytes = 0; left > 0; left -= bytes) {
      uploads.Next(bytes = 1 + random() % left);
    }
    Must(cudaStreamSynchronize(uploads.stream));
  }
  const Counts counts = ReadCounts().value() - before;
  CHECK(counts.host_syncs == kRounds);
  CHECK(counts.pinned_allocations == 0);
  CHECK(uploads.Arrived());
}

TEST_CASE("An uploader reports a failed call, and then does nothing") {
  const std::string call =
      GENERATE("cudaHostAlloc", "cudaMemcpyAsync", "cudaEventRecord", "cudaEventQuery");
  Uploads uploads;
  const emulator::PlantedFailure failure(call.c_str());
  for (int i = 0; i < 10; ++i) uploads.Next(10);
  CHECK(uploads.errors.message() == call + " failed: unknown error");

  const Counts before = ReadCounts().value();
  uploads.Next(1000);
  CHECK((ReadCounts().value() - before).copies == 0);
}

}  // namespace
}  // namespace peertrain::test
