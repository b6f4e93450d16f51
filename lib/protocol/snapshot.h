// A snapshot is all owners' shards at one version. Each shard is a part, and a manifest has the
// rest.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "protocol/progress.h"

namespace peertrain {

// What a job needs to go on, besides the floats.
struct Bookmark {
  Progress progress;
  // An indexed job has held its pauses up to this batch, and no later ones.
  int64_t paused_at = 0;
  // From Recovery::save, by rank.
  std::vector<std::string> states;
};

// A snapshot of which every part had reached its two holders.
struct Manifest {
  // Unique among all jobs.
  uint64_t id = 0;
  uint32_t epoch = 0;
  // Counts an epoch's snapshots from 1.
  uint32_t serial = 0;
  // Member::process of each part's owner.
  std::vector<uint64_t> processes;
  Bookmark bookmark;
};

// Floats that lie in memory or in a file. Offsets count floats. Once it is written, any threads may
// read it at once.
class Blob {
 public:
  virtual ~Blob() = default;

  virtual int64_t size() const = 0;
  // Both require a range within size().
  virtual absl::Status Read(int64_t offset, std::span<float> floats) const = 0;
  virtual absl::Status Write(int64_t offset, std::span<const float> floats) = 0;
  // Null unless the floats lie side by side in memory, where they can be used without a copy.
  virtual float* data() { return nullptr; }
};

}  // namespace peertrain
