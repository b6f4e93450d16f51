// What --stage copies to a host, and where to.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "launch/plan.h"

namespace peertrain::server {

// A host's stage stands for the launcher's folder. The programs are in this folder of it.
inline constexpr char kStagedTools[] = ".peertrain";

struct Cargo {
  // Files and folders below the launcher's folder, which keep their paths.
  std::set<std::string> files;
  // Programs, libraries and modules: the file here, by its path below kStagedTools.
  std::map<std::string, std::string> tools;
  // The plan's, as it runs on a stage.
  std::vector<std::string> command;
};

// The launcher; the program, if it is named by a path; their libraries but for the system's; the
// CUDA modules; the files of --stage-file; and each argument that is a file below this folder.
absl::StatusOr<Cargo> ListCargo(const Plan& plan);

// Relative to the home there. The same for each job from this folder, so that one can resume.
std::string StageOf(const Host& host);

// For that host's sh: replaces what was staged before by what Crate::Pack's command writes.
std::string UnpackScript(const Host& host);

// The tools under their staged names, in a temporary folder for tar to read.
class Crate {
 public:
  Crate() = default;
  Crate(const Crate&) = delete;
  Crate& operator=(const Crate&) = delete;
  ~Crate();

  // Returns the command that writes all of the cargo to its stdout.
  absl::StatusOr<std::vector<std::string>> Pack(const Cargo& cargo);

 private:
  std::string folder_;
};

}  // namespace peertrain::server
