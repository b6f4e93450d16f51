#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "io/files.h"

namespace peertrain::trainer {

// Bytes that are appended and then read at any offset. Once they outgrow `memory_bytes`, they move
// to a file without a name, so that a kill leaves nothing behind. The file is not mapped, because
// mapped pages count as the process's memory.
class SpillingBytes {
 public:
  static constexpr int64_t kBlockBytes = 256 << 10;

  explicit SpillingBytes(int64_t memory_bytes) : memory_bytes_(memory_bytes) {}
  // Only to read what another has finished.
  explicit SpillingBytes(File file);

  absl::Status Append(std::span<const std::byte> bytes);
  // Moves all to the file, and returns its descriptor.
  absl::StatusOr<int> Finish();
  // Requires a range within size(). Several threads may read at once.
  absl::Status Read(int64_t offset, std::span<std::byte> bytes) const;

  int64_t size() const { return size_; }
  // The file's, or empty while all is in memory.
  const std::string& folder() const { return folder_; }

 private:
  absl::Status Spill();
  absl::Status Failure(const char* verb) const;

  int64_t memory_bytes_ = 0;
  int64_t size_ = 0;
  File file_;
  std::string folder_;
  int64_t file_size_ = 0;
  // What follows the file. All but the last are full.
  std::vector<std::vector<std::byte>> blocks_;
};

// $TMPDIR, or /var/tmp where that is not set or is itself memory.
std::string ScratchFolder();
bool IsInMemory(const std::string& folder);

}  // namespace peertrain::trainer
