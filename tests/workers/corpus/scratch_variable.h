#pragma once

#include <cstdlib>
#include <string>

namespace peertrain::trainer {

// Sets TMPDIR while it lives.
class ScratchVariable {
 public:
  explicit ScratchVariable(const std::string& folder) {
    if (const char* value = std::getenv("TMPDIR")) before_ = value;
    setenv("TMPDIR", folder.c_str(), 1);
  }
  ~ScratchVariable() {
    before_.empty() ? unsetenv("TMPDIR") : setenv("TMPDIR", before_.c_str(), 1);
  }

 private:
  std::string before_;
};

}  // namespace peertrain::trainer
