#include "transport/shared_arena.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <filesystem>

#include "absl/strings/str_cat.h"

namespace peertrain {
namespace {

// The arena's first line holds its token and the size of the control area, which follows. Each
// block's first line says whether it is in use.
constexpr uint64_t kLine = 64;
constexpr char kName[] = "peertrain";
// With a fixed size, no access within it can fault.
constexpr int kSeals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;

std::atomic_ref<uint32_t> InUse(std::byte* block) {
  return std::atomic_ref(*reinterpret_cast<uint32_t*>(block));
}

uint64_t& ControlBytes(std::span<std::byte> memory) {
  return *reinterpret_cast<uint64_t*>(memory.data() + sizeof(ArenaOffer::token));
}

// Empty if the arena is too small for it.
std::span<std::byte> ControlIn(std::span<std::byte> memory) {
  const uint64_t bytes = ControlBytes(memory);
  return memory.subspan(kLine, bytes <= memory.size() - kLine ? bytes : 0);
}

// Empty on failure.
std::span<std::byte> Map(int descriptor, size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (memory == MAP_FAILED) return {};
  return {static_cast<std::byte*>(memory), bytes};
}

}  // namespace

std::unique_ptr<SharedArena> SharedArena::Create(int64_t bytes, int64_t control_bytes) {
  // Growing a file past this limit raises a signal.
  rlimit file_size{};
  if (getrlimit(RLIMIT_FSIZE, &file_size) != 0 || file_size.rlim_cur < bytes) return nullptr;
  ArenaOffer offer{.pid = getpid(),
                   .descriptor = memfd_create(kName, MFD_CLOEXEC | MFD_ALLOW_SEALING)};
  if (offer.descriptor < 0) return nullptr;
  std::span<std::byte> memory;
  if (getrandom(&offer.token, sizeof offer.token, 0) == sizeof offer.token &&
      ftruncate(offer.descriptor, bytes) == 0 &&
      fcntl(offer.descriptor, F_ADD_SEALS, kSeals) == 0) {
    memory = Map(offer.descriptor, bytes);
  }
  if (memory.empty()) {
    close(offer.descriptor);
    return nullptr;
  }
  std::memcpy(memory.data(), &offer.token, sizeof offer.token);
  ControlBytes(memory) = control_bytes;
  return std::unique_ptr<SharedArena>(new SharedArena(offer, memory));
}

SharedArena::SharedArena(const ArenaOffer& offer, std::span<std::byte> memory)
    : offer_(offer), memory_(memory), control_(ControlIn(memory)) {}

SharedArena::~SharedArena() {
  munmap(memory_.data(), memory_.size());
  close(offer_.descriptor);
}

std::optional<uint64_t> SharedArena::Store(const Payload& payload) {
  std::erase_if(blocks_, [&](const auto& block) {
    return InUse(&memory_[block.first]).load(std::memory_order_acquire) == 0;
  });
  // The lowest gap that fits keeps the pages in use few, and in the cache.
  const uint64_t size = kLine + (payload.bytes() + kLine - 1) / kLine * kLine;
  uint64_t start = kLine + control_.size();
  for (const auto& [block_start, block_end] : blocks_) {
    if (start + size <= block_start) break;
    start = block_end;
  }
  if (start + size > memory_.size()) return std::nullopt;

  blocks_.emplace(start, start + size);
  std::byte* to = memory_.data() + start + kLine;
  for (const auto& part : payload.parts) to = std::copy(part.begin(), part.end(), to);
  InUse(&memory_[start]).store(1, std::memory_order_release);
  return start;
}

std::shared_ptr<ArenaReader> ArenaReader::Open(const ArenaOffer& offer) {
  const std::string path = absl::StrCat("/proc/", offer.pid, "/fd/", offer.descriptor);
  // Looked at first, because merely opening a stranger's pipe or device can disturb it.
  std::error_code error;
  const std::string target = std::filesystem::read_symlink(path, error);
  if (!target.starts_with(absl::StrCat("/memfd:", kName, " "))) return nullptr;

  const int descriptor = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (descriptor < 0) return nullptr;
  struct stat file = {};
  std::span<std::byte> memory;
  if (const int seals = fcntl(descriptor, F_GET_SEALS); seals >= 0 && (seals & kSeals) == kSeals &&
                                                        fstat(descriptor, &file) == 0 &&
                                                        file.st_size >= kLine) {
    memory = Map(descriptor, file.st_size);
  }
  close(descriptor);
  if (memory.empty()) return nullptr;
  std::shared_ptr<ArenaReader> reader(new ArenaReader(memory));
  return std::memcmp(memory.data(), &offer.token, sizeof offer.token) == 0 ? reader : nullptr;
}

ArenaReader::ArenaReader(std::span<std::byte> memory)
    : memory_(memory), control_(ControlIn(memory)) {}

ArenaReader::~ArenaReader() { munmap(memory_.data(), memory_.size()); }

absl::StatusOr<Payload> ArenaReader::Borrow(uint64_t offset, uint64_t bytes) {
  if (offset == 0 || offset % kLine != 0 || offset > memory_.size() - kLine ||
      bytes > memory_.size() - kLine - offset ||
      InUse(&memory_[offset]).load(std::memory_order_acquire) != 1) {
    return absl::InternalError("a frame names a block of shared memory that does not exist");
  }
  const std::shared_ptr<std::byte> block(&memory_[offset],
                                         [mapping = shared_from_this()](std::byte* start) {
                                           InUse(start).store(0, std::memory_order_release);
                                         });
  return Payload{.parts = {memory_.subspan(offset + kLine, bytes)},
                 .storage = block,
                 .readable_in_place = true};
}

}  // namespace peertrain
