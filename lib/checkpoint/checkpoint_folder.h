#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "peertrain/recovery.h"
#include "protocol/snapshot.h"

namespace peertrain {

// All of a checkpoint but its floats.
struct CheckpointHeader {
  Heritage heritage;
  Bookmark bookmark;
  // For each tensor, in the model's order: its values, each array of its
  // optimizer state, and its averages if it has any. 0 in the checkpoint of a job's very start.
  int64_t floats = 0;
};

struct Checkpoint {
  std::string path;
  CheckpointHeader header;
  // Not for writing. It stays readable when the file is deleted.
  std::shared_ptr<Blob> floats;
};

struct FoundCheckpoint {
  // Unset when the folder has none, or does not exist.
  std::optional<Checkpoint> newest;
  // For each newer one that was passed over: its path and what is wrong with it.
  std::vector<std::string> damaged;
};

// The newest checkpoint whose checksums hold. InvalidArgument when there are some but all are
// damaged, or the newest is of a later format. It changes nothing, and needs no lock.
absl::StatusOr<FoundCheckpoint> FindCheckpoint(const std::string& folder);

// Whether it has any, whole or not.
bool HoldsCheckpoints(const std::string& folder);

// Keeps other jobs out of a folder while any worker of this one holds it.
class FolderLock {
 public:
  // Creates the folder. `job` is no secret, and is the same for all of a job's workers and no other
  // live job's. InvalidArgument when another job holds the folder, or it cannot be written.
  static absl::StatusOr<std::unique_ptr<FolderLock>> Take(const std::string& folder,
                                                          const std::string& job);
  virtual ~FolderLock() = default;
};

// The one worker that writes a folder. Once it is open, no earlier writer can change the folder any
// more, even one that was frozen in the middle of a save. One call at a time, from any thread.
class CheckpointWriter {
 public:
  // Fills its second argument with the floats from the offset on.
  using ReadFloats = std::function<absl::Status(int64_t offset, std::span<float>)>;

  static absl::StatusOr<std::unique_ptr<CheckpointWriter>> Open(const std::string& folder);
  virtual ~CheckpointWriter() = default;

  virtual absl::Status DeleteAll() = 0;
  // Writes, syncs and renames it into place as the newest, and then deletes all but it and the
  // newest whole one before it. Returns its path. A failure leaves the folder as it was.
  virtual absl::StatusOr<std::string> Write(const CheckpointHeader& header,
                                            const ReadFloats& read) = 0;
};

}  // namespace peertrain
