// Memory through which payloads reach workers on the same host without crossing a socket.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>

#include "absl/status/statusor.h"
#include "protocol/payload.h"

namespace peertrain {

// Where to find an arena. It has no name in any file system, so it goes with the last process that
// uses it, however they end.
struct ArenaOffer {
  int pid = 0;
  int descriptor = 0;
  // Tells the arena from whatever has that pid and descriptor on another host.
  uint64_t token = 0;
};

// The sender's side. Not thread-safe.
class SharedArena {
 public:
  // Null when the system has none to give. Only the pages that get used take memory.
  // `control_bytes` of them, a multiple of 64, hold no blocks, and are zero at first.
  static std::unique_ptr<SharedArena> Create(int64_t bytes, int64_t control_bytes = 0);
  ~SharedArena();

  const ArenaOffer& offer() const { return offer_; }
  std::span<std::byte> control() const { return control_; }

  // Copies the payload into a block and returns its offset, or nothing when there is no room. The
  // block is reused once its reader has dropped it.
  std::optional<uint64_t> Store(const Payload& payload);

 private:
  SharedArena(const ArenaOffer& offer, std::span<std::byte> memory);

  ArenaOffer offer_;
  std::span<std::byte> memory_;
  std::span<std::byte> control_;
  // From each block's start to its end.
  std::map<uint64_t, uint64_t> blocks_;
};

// A receiver's side.
class ArenaReader : public std::enable_shared_from_this<ArenaReader> {
 public:
  // Null when the arena is out of reach, as on another host or under another user.
  static std::shared_ptr<ArenaReader> Open(const ArenaOffer& offer);
  ~ArenaReader();

  std::span<std::byte> control() const { return control_; }

  // The block goes back to its sender with the payload's last copy.
  absl::StatusOr<Payload> Borrow(uint64_t offset, uint64_t bytes);

 private:
  explicit ArenaReader(std::span<std::byte> memory);

  std::span<std::byte> memory_;
  std::span<std::byte> control_;
};

}  // namespace peertrain
