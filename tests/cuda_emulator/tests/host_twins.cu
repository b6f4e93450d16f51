// Mistakes in how the host uses streams, memory and devices.
#include <algorithm>
#include <atomic>
#include <thread>

#include "base/cuda/launch.h"
#include "cuda_emulator/tests/kernels.h"
#include "cuda_emulator/tests/owned.h"
#include "cuda_emulator/tests/twins.h"

namespace peertrain::test {
namespace {

constexpr int kCount = 100;
constexpr size_t kBytes = kCount * sizeof(int);

bool AllAre(const Owned<int>& x, int value) {
  return OnHost(x, kCount) == std::vector(kCount, value);
}

bool MissingWaitForWriter(bool planted) {
  const auto x = Filled(kCount, 1), y = Filled(kCount, 0);
  const auto writer = NewStream(), reader = NewStream();
  Must(Add(x, 1, kCount, x, writer));
  if (!planted) WaitFor(writer, reader);
  Must(cudaMemcpyAsync(y, x, kBytes, cudaMemcpyDeviceToDevice, reader));
  Must(cudaStreamSynchronize(reader));
  return AllAre(y, 2);
}

bool MissingWaitForReader(bool planted) {
  const auto x = Filled(kCount, 1), y = Filled(kCount, 0);
  const auto writer = NewStream(), reader = NewStream();
  Must(Add(x, 1, kCount, y, reader));
  if (!planted) WaitFor(reader, writer);
  Must(cudaMemsetAsync(x, 0, kBytes, writer));
  Must(cudaStreamSynchronize(writer));
  return AllAre(y, 2);
}

// cudaMemset returns early, and only blocking streams wait for the default one.
bool DefaultStreamNotAwaited(bool planted) {
  const auto x = Filled(kCount, 1);
  const auto stream = NewStream(planted ? cudaStreamNonBlocking : cudaStreamDefault);
  Must(cudaMemset(x, 0, kBytes));
  Must(Add(x, 5, kCount, x, stream));
  return AllAre(x, 5);
}

bool DownloadReadTooEarly(bool planted) {
  const auto x = Filled(kCount, 1), host = Pinned(kCount);
  Must(cudaMemcpyAsync(host, x, kBytes, cudaMemcpyDeviceToHost));
  if (!planted) Must(cudaStreamSynchronize(nullptr));
  return host[0] == 1;
}

bool PinnedReusedTooEarly(bool planted) {
  const auto x = Uninitialized(kCount), host = Pinned(kCount);
  std::fill_n(host.get(), kCount, 1);
  Must(cudaMemcpyAsync(x, host, kBytes, cudaMemcpyHostToDevice));
  if (!planted) Must(cudaStreamSynchronize(nullptr));
  host[kCount - 1] = 2;
  return AllAre(x, 1);
}

template <int kOffset>
bool WriteOutOfBounds(bool planted) {
  const auto x = Filled(kCount, 1), y = Uninitialized(kCount);
  Must(Add(x, 1, kCount, planted ? y + kOffset : y, nullptr));
  return AllAre(y, 2);
}

bool ReadOutOfBounds(bool planted) {
  const auto x = Filled(kCount - planted, 1), y = Uninitialized(kCount);
  Must(Add(x, 1, kCount, y, nullptr));
  return AllAre(y, 2);
}

bool CopyOutOfBounds(bool planted) { return AllAre(Filled(kCount - planted, 1), 1); }

bool ReadOfUninitialized(bool planted) {
  const auto x = Uninitialized(kCount), copy = Uninitialized(kCount);
  Must(cudaMemset(x, 0, planted ? kBytes - sizeof(int) : kBytes));
  Must(cudaMemcpy(copy, x, kBytes, cudaMemcpyDeviceToDevice));
  Must(Add(copy, 1, kCount, x, nullptr));
  return AllAre(x, 1);
}

bool HostReadsDevice(bool planted) {
  const auto x = Filled(kCount, 1);
  return (planted ? x[3] : OnHost(x, kCount)[3]) == 1;
}

// Keeps the device busy with `x` until the host says that it is done.
__global__ void Handshake(int* x, int* started, const int* done) {
  *x = 1;
  __atomic_store_n(started, 1, __ATOMIC_SEQ_CST);
  while (__atomic_load_n(done, __ATOMIC_SEQ_CST) == 0) {
  }
}

bool HostReadsDeviceDuringKernel(bool planted) {
  const auto x = Filled(kCount, 1), flags = Pinned(2);
  flags[0] = flags[1] = 0;
  std::thread other([&] {
    Must(cuda::Launch(Handshake, {1, 1}, nullptr, x, &flags[0], &flags[1]));
    Must(cudaDeviceSynchronize());
  });
  while (std::atomic_ref(flags[0]) == 0) std::this_thread::yield();
  const bool right = !planted || x[3] == 1;
  std::atomic_ref(flags[1]).store(1);
  other.join();
  return right;
}

bool DeviceReadsHost(bool planted) {
  const std::vector host(kCount, 1);
  const auto x = OnDevice(host);
  Must(Add(planted ? host.data() : x, 1, kCount, x, nullptr));
  return AllAre(x, 2);
}

bool GraphOutlivesMemory(bool planted) {
  auto x = Filled(kCount, 1);
  const auto y = Uninitialized(kCount);
  const auto stream = NewStream();
  const auto graph = Capture(stream, [&] { Must(Add(x, 1, kCount, y, stream)); });
  if (planted) x = Filled(kCount, 1);
  Must(cudaGraphLaunch(graph, stream));
  return AllAre(y, 2);
}

bool MemoryOfWrongDevice(bool planted) {
  Must(cudaSetDevice(1));
  const auto x = Filled(kCount, 1);
  Must(cudaSetDevice(planted ? 0 : 1));
  Must(Add(x, 1, kCount, x, nullptr));
  Must(cudaDeviceSynchronize());
  Must(cudaSetDevice(1));
  return AllAre(x, 2);
}

// A new thread starts on device 0.
bool ThreadOnWrongDevice(bool planted) {
  Must(cudaSetDevice(1));
  const auto x = Filled(kCount, 1);
  const auto stream = NewStream();
  std::thread([&] {
    if (!planted) Must(cudaSetDevice(1));
    Must(Add(x, 1, kCount, x, stream));
  }).join();
  return AllAre(x, 2);
}

enum class GemmSlip { kHandleOfWrongDevice, kLeadingDimension, kAddsToUninitialized, kInPlace };

template <GemmSlip kSlip>
bool SquaresOnes(bool planted) {
  const auto slips = [&](GemmSlip slip) { return planted && slip == kSlip; };
  Must(cudaSetDevice(slips(GemmSlip::kHandleOfWrongDevice) ? 1 : 0));
  const auto cublas = NewCublas();
  Must(cudaSetDevice(0));
  const auto a = OnDevice(std::vector<float>(9, 1)), c = Uninitialized<float>(9);
  const float alpha = 1;
  const float beta = slips(GemmSlip::kAddsToUninitialized) ? 1 : 0;
  Must(cublasSgemm(cublas, CUBLAS_OP_N, CUBLAS_OP_N, 3, 3, 3, &alpha, a, 3, a,
                   slips(GemmSlip::kLeadingDimension) ? 4 : 3, &beta,
                   slips(GemmSlip::kInPlace) ? a : c, 3));
  return OnHost(c, 9) == std::vector<float>(9, 3);
}

}  // namespace

Twins HostTwins() {
  return {{"missing-wait-for-writer", MissingWaitForWriter},
          {"missing-wait-for-reader", MissingWaitForReader},
          {"default-stream-not-awaited", DefaultStreamNotAwaited},
          {"download-read-too-early", DownloadReadTooEarly},
          {"pinned-reused-too-early", PinnedReusedTooEarly},
          {"write-past-the-end", WriteOutOfBounds<1>},
          {"write-before-the-start", WriteOutOfBounds<-1>},
          {"write-far-past-the-end", WriteOutOfBounds<1000>},
          {"read-past-the-end", ReadOutOfBounds},
          {"copy-past-the-end", CopyOutOfBounds},
          {"read-of-uninitialized", ReadOfUninitialized},
          {"host-reads-device", HostReadsDevice},
          {"host-reads-device-during-kernel", HostReadsDeviceDuringKernel},
          {"device-reads-host", DeviceReadsHost},
          {"graph-outlives-memory", GraphOutlivesMemory},
          {"memory-of-wrong-device", MemoryOfWrongDevice},
          {"thread-on-wrong-device", ThreadOnWrongDevice},
          {"handle-of-wrong-device", SquaresOnes<GemmSlip::kHandleOfWrongDevice>},
          {"gemm-past-the-end", SquaresOnes<GemmSlip::kLeadingDimension>},
          {"gemm-adds-to-uninitialized", SquaresOnes<GemmSlip::kAddsToUninitialized>},
          {"gemm-in-place", SquaresOnes<GemmSlip::kInPlace>}};
}

}  // namespace peertrain::test
