#include "cuda_emulator/core/protection.h"

#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "cuda_emulator/core/fault.h"
#include "cuda_emulator/core/settings.h"

namespace peertrain::emulator {
namespace {

thread_local int acting_device = kHost;
// Of the acting device, when it has no key.
std::vector<const Allocation*>& opened = *new std::vector<const Allocation*>;
struct sigaction earlier_action;

// Negative if there is none.
int KeyOf(int device) {
  static std::array<std::optional<int>, kMostDevices> keys;
  if (!keys[device]) {
    keys[device] = settings().protection_keys ? pkey_alloc(0, PKEY_DISABLE_ACCESS) : -1;
  }
  return *keys[device];
}

void SetAccess(const Allocation& allocation, int access, int key = -1) {
  if (pkey_mprotect(allocation.pages, allocation.page_bytes, access, key) != 0) {
    Fault("the host refuses to protect device memory");
  }
}

std::string DescribeInstruction([[maybe_unused]] const ucontext_t& context) {
#if defined(__x86_64__)
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return "\n  at " + DescribeCode(reinterpret_cast<void*>(context.uc_mcontext.gregs[REG_RIP]));
#else
  return "";
#endif
}

// It takes liberties that a signal handler should not, since the process is about to end.
void OnSegmentationFault(int /*signal*/, siginfo_t* info, void* context) {
  const auto* address = static_cast<const std::byte*>(info->si_addr);
  const Allocation* allocation = FindAllocation(address);
  if (allocation == nullptr && acting_device == kHost) {
    // Not ours: the instruction fails again, for whoever was there before. That one may call back.
    const struct sigaction next = std::exchange(earlier_action, {});
    sigaction(SIGSEGV, &next, nullptr);
    return;
  }
  const char* kind = "out of bounds: an access ";
  if (allocation != nullptr && allocation->freed) {
    kind = "use after free: an access ";
  } else if (allocation != nullptr && address >= allocation->pages &&
             address < allocation->pages + allocation->page_bytes) {
    if (allocation->device == acting_device) {
      SetAccess(*allocation, PROT_READ | PROT_WRITE);
      opened.push_back(allocation);
      return;
    }
    kind = acting_device == kHost ? "the host touched device memory, " : "wrong device: an access ";
  }
  Fault(kind, DescribeAddress(address), DescribeInstruction(*static_cast<ucontext_t*>(context)));
}

// Again and again, since Catch2 puts in its own for each test.
void InstallHandler() {
  struct sigaction ours = {};
  struct sigaction found = {};
  ours.sa_sigaction = OnSegmentationFault;
  ours.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &ours, &found);
  if (found.sa_sigaction != OnSegmentationFault) earlier_action = found;
}

}  // namespace

void Protect(const Allocation& allocation) {
  InstallHandler();
  if (allocation.device == kHost) return;
  const int key = KeyOf(allocation.device);
  SetAccess(allocation, key >= 0 ? PROT_READ | PROT_WRITE : PROT_NONE, key);
}

bool IsOpen(const Allocation& allocation) {
  return KeyOf(allocation.device) >= 0 || std::count(opened.begin(), opened.end(), &allocation) > 0;
}

int ActingDevice() { return acting_device; }

DeviceAccess::DeviceAccess(int device) {
  InstallHandler();
  acting_device = device;
  opened.reserve(1 << 16);  // The handler must not allocate.
  if (KeyOf(device) >= 0) pkey_set(KeyOf(device), 0);
}

DeviceAccess::~DeviceAccess() {
  if (KeyOf(acting_device) >= 0) pkey_set(KeyOf(acting_device), PKEY_DISABLE_ACCESS);
  for (const Allocation* allocation : opened) SetAccess(*allocation, PROT_NONE);
  opened.clear();
  acting_device = kHost;
}

}  // namespace peertrain::emulator
