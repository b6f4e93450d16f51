// What the files that peertrain keeps between runs have in common.
#pragma once

#include <string>

#include "io/files.h"

namespace peertrain::trainer {

// $XDG_CACHE_HOME/peertrain or ~/.cache/peertrain, created if need be. Empty if that fails.
std::string UserCacheFolder();

// Changes when the file or folder is written or replaced.
std::string FileStamp(const std::string& path);

// Waits for the lock, which is held until the file is closed. Null if it cannot be created.
File LockExclusively(const std::string& path);

}  // namespace peertrain::trainer
