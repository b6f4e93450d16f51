// A live job holds read locks on bytes of an empty file in its checkpoint folder.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cstdint>
#include <string>

namespace peertrain {

inline std::string LockFileOf(const std::string& folder) { return folder + "/.peertrain-lock"; }

// Whether another open file has a lock on any of these bytes. A length of 0 has no end.
inline bool LockedByOthers(int descriptor, int64_t start, int64_t length) {
  struct flock range = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = start, .l_len = length};
  return fcntl(descriptor, F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

// Changes nothing.
inline bool HeldByLiveJob(const std::string& folder) {
  const int descriptor = open(LockFileOf(folder).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return false;
  const bool held = LockedByOthers(descriptor, 0, 0);
  close(descriptor);
  return held;
}

}  // namespace peertrain
