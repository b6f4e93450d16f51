// The emulator must stop each planted mistake with the right words, and pass its correct twin.
#include <sys/mman.h>

#include <string>

#include "cuda_emulator/tests/child.h"
#include "support/test.h"

namespace peertrain::test {
namespace {

constexpr char kLazy[] = "CUDA_EMULATOR_ORDER=lazy ";
constexpr char kUnchecked[] = "CUDA_EMULATOR_CHECK_ACCESSES=0 ";
constexpr char kWithoutKeys[] = "CUDA_EMULATOR_PROTECTION_KEYS=0 ";

void CheckCaughtWith(const std::string& variables, const std::string& name,
                     const std::string& words) {
  const Outcome correct = RunChild(variables, "emulated_twins " + name + " correct");
  const Outcome planted = RunChild(variables, "emulated_twins " + name + " planted");
  INFO(variables << name << "\n" << planted.output << "\nshould say: " << words);
  CHECK(correct.succeeded);
  CHECK(correct.output == "right results");
  CHECK_FALSE(planted.succeeded);
  CHECK(planted.Says(words));
}

void CheckCaught(const std::string& name, const std::string& words) {
  CheckCaughtWith("", name, words);
}

// Even in the eager order, where the results come out right.
void CheckCaughtInAnyOrder(const std::string& name, const std::string& words) {
  for (const std::string order : {"lazy", "eager", "2", "3"}) {
    CheckCaughtWith("CUDA_EMULATOR_ORDER=" + order + " ", name, words);
  }
}

TEST_CASE("A missing barrier is caught") {
  for (const char* name : {"missing-barrier", "missing-barrier-before-reuse",
                           "missing-warp-barrier", "warp-barrier-for-block", "same-byte"}) {
    CheckCaughtInAnyOrder(name, "missing barrier");
    CheckCaughtWith(kUnchecked, name, "wrong results");
  }
}

TEST_CASE("Blocks that share a word without an atomic are caught") {
  CheckCaught("missing-atomic", "race between blocks");
}

TEST_CASE("A barrier or shuffle that some threads miss is caught") {
  CheckCaught("return-before-barrier", "divergent barrier: 63 threads wait");
  CheckCaught("barrier-in-branch", "divergent barrier: threads of one block wait");
  CheckCaught("return-before-shuffle", "waits at a shuffle for the lanes 0xffffffff");
}

TEST_CASE("A missing stream wait is caught") {
  for (const char* name :
       {"missing-wait-for-writer", "missing-wait-for-reader", "default-stream-not-awaited"}) {
    CheckCaughtInAnyOrder(name, "missing stream wait: ");
    CheckCaughtWith(std::string(kLazy) + kUnchecked, name, "wrong results");
  }
}

TEST_CASE("A host that does not wait for a copy is caught") {
  CheckCaughtWith(kLazy, "pinned-reused-too-early", "pinned memory reused too early");
  CheckCaughtWith(kLazy, "download-read-too-early", "wrong results");
}

TEST_CASE("An access out of bounds is caught") {
  CheckCaught("write-past-the-end", "out of bounds: a write of 4 bytes, 0 bytes past the end");
  CheckCaught("write-before-the-start", "out of bounds: a write of 4 bytes, 4 bytes before");
  CheckCaught("read-past-the-end", "out of bounds: a read of 4 bytes, 0 bytes past the end");
  CheckCaught("copy-past-the-end", "out of bounds: a copy's source of 400 bytes");
  CheckCaught("gemm-past-the-end", "out of bounds: a GEMM's B of 44 bytes");
  CheckCaught("shared-overflow", "out of bounds: an index lies outside its array");
}

TEST_CASE("Canaries and guard pages catch writes that are not checked one by one") {
  for (const std::string variables : {"", kWithoutKeys}) {
    CheckCaughtWith(variables + kUnchecked, "write-past-the-end", "wrote 0 bytes past the end");
    CheckCaughtWith(variables + kUnchecked, "write-before-the-start", "wrote 4 bytes before");
    CheckCaughtWith(variables + kUnchecked, "write-far-past-the-end", "out of bounds: an access");
  }
}

TEST_CASE("A read of uninitialized memory is caught") {
  CheckCaught("read-of-uninitialized", "uninitialized memory: a read of 4 bytes, 396 bytes into");
  CheckCaught("shared-not-cleared", "uninitialized memory: a read of 4 bytes, in shared memory");
  CheckCaught("gemm-adds-to-uninitialized", "uninitialized memory: a GEMM's C");
}

TEST_CASE("A host read of device memory is caught") {
  for (const char* variables : {"", kWithoutKeys}) {
    CheckCaughtWith(variables, "host-reads-device",
                    "the host touched device memory, 12 bytes into");
  }
}

TEST_CASE("A host read of device memory is caught while another thread runs a kernel") {
  const int key = pkey_alloc(0, PKEY_DISABLE_ACCESS);
  if (key < 0) {
    WARN("skipped: this CPU has no protection keys");
    return;
  }
  pkey_free(key);
  CheckCaughtWith("CUDA_EMULATOR_PROTECTION_KEYS=1 ", "host-reads-device-during-kernel",
                  "the host touched device memory");
}

TEST_CASE("A pointer that a device cannot use is caught") {
  CheckCaught("device-reads-host", "host memory on the device: a read");
  CheckCaught("graph-outlives-memory", "use after free: a read");
  CheckCaught("misaligned-vector", "misaligned address");
  CheckCaught("gemm-in-place", "overlap: a write");
}

TEST_CASE("The wrong device is caught") {
  for (const std::string variables : {"", kUnchecked}) {
    CheckCaughtWith(variables, "memory-of-wrong-device", "wrong device");
    CheckCaughtWith(variables + kWithoutKeys, "memory-of-wrong-device", "wrong device");
  }
  CheckCaught("thread-on-wrong-device",
              "wrong device: cudaLaunchKernelEx was given a stream of device 1");
  CheckCaught("handle-of-wrong-device",
              "wrong device: cublasSgemm was given a cuBLAS handle of device 1");
}

TEST_CASE("A report names the thread") {
  CheckCaught("write-past-the-end", "in thread (99, 0, 0) of block (0, 0, 0)");
}

}  // namespace
}  // namespace peertrain::test
