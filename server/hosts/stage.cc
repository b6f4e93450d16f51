#include "hosts/stage.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "absl/strings/substitute.h"
#include "actor/sha256.h"
#include "base/module.h"
#include "base/status.h"
#include "device/gpu.h"
#include "hosts/child.h"
#include "launch/process.h"
#include "transport/host_network.h"

namespace peertrain::server {
namespace {

namespace fs = std::filesystem;

constexpr char kManifest[] = "files";

bool IsBelowHere(const fs::path& path) {
  return !path.empty() && path.is_relative() &&
         std::none_of(path.begin(), path.end(), [](const fs::path& part) { return part == ".."; });
}

absl::Status AddFile(const std::string& path, Cargo& cargo) {
  const std::string refusal = "cannot stage " + absl::Utf8SafeCEscape(path) + ": ";
  if (access(path.c_str(), R_OK) != 0) return BadInput(refusal, std::strerror(errno));
  if (!IsBelowHere(path)) {
    return BadInput(refusal,
                    "name it by a relative path below the current folder, or a link there");
  }
  cargo.files.insert(fs::path(path).lexically_normal());
  return absl::OkStatus();
}

absl::Status AddLibraries(const std::string& program, Cargo& cargo) {
  ASSIGN_OR_RETURN(Child ldd, Child::Start({"ldd", "--", program}));
  const std::string listing = ReadToEnd(ldd.TakeOutput());
  for (const absl::string_view line : absl::StrSplit(listing, '\n')) {
    const std::pair<std::string, std::string> sides = absl::StrSplit(line, " => ");
    const std::string name(absl::StripAsciiWhitespace(sides.first));
    const std::string path = sides.second.substr(0, sides.second.rfind(" (0x"));
    const bool of_system = path.starts_with("/lib") || path.starts_with("/usr/lib");
    if (path.starts_with('/') && (!of_system || name.starts_with("libpeertrain"))) {
      cargo.tools["lib/" + fs::path(name).filename().string()] = path;
    }
  }
  return absl::OkStatus();
}

void AddModules(Cargo& cargo) {
  const fs::path folder = fs::path(ModulePath(kCudaModule)).parent_path();
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename();
    if (name.starts_with("libpeertrain_")) cargo.tools["lib/peertrain/" + name] = entry.path();
  }
}

absl::Status AddProgram(std::string& program, Cargo& cargo) {
  if (program.find('/') == std::string::npos) return absl::OkStatus();
  if (access(program.c_str(), X_OK) != 0) {
    return BadInput("cannot stage ", absl::Utf8SafeCEscape(program), ": ", std::strerror(errno));
  }
  RETURN_IF_ERROR(AddLibraries(program, cargo));
  if (IsBelowHere(program)) return AddFile(program, cargo);
  const std::string name = "bin/" + fs::path(program).filename().string();
  cargo.tools[name] = program;
  program = absl::StrCat(kStagedTools, "/", name);
  return absl::OkStatus();
}

// Each staged file's path, and a zero byte.
absl::Status WriteManifest(const Cargo& cargo, const fs::path& path) {
  std::ofstream manifest(path, std::ios::binary);
  for (const std::string& name : cargo.files) {
    std::error_code error;
    if (!fs::is_directory(name, error)) {
      manifest << name << '\0';
      continue;
    }
    for (fs::recursive_directory_iterator
             each(name, fs::directory_options::follow_directory_symlink, error),
         end;
         !error && each != end; each.increment(error)) {
      std::error_code ignored;
      if (!each->is_directory(ignored)) manifest << each->path().string() << '\0';
    }
    if (error) return BadInput("cannot stage ", absl::Utf8SafeCEscape(name), ": ", error.message());
  }
  if (manifest.flush()) return absl::OkStatus();
  return BadInput("cannot write ", absl::Utf8SafeCEscape(path.string()), ": ",
                  std::strerror(errno));
}

}  // namespace

absl::StatusOr<Cargo> ListCargo(const Plan& plan) {
  Cargo cargo{.command = plan.command};
  RETURN_IF_ERROR(AddProgram(cargo.command.front(), cargo));
  cargo.tools["bin/peertrain-launch"] = plan.own_path;
  RETURN_IF_ERROR(AddLibraries(plan.own_path, cargo));
  if (plan.may_use_gpus && plan.gpus != "none") AddModules(cargo);
  if (!plan.config.empty()) RETURN_IF_ERROR(AddFile(plan.config, cargo));
  for (const std::string& path : plan.stage_files) RETURN_IF_ERROR(AddFile(path, cargo));
  for (size_t i = 1; i < plan.command.size(); ++i) {
    const std::string& word = plan.command[i];
    for (const std::string& path : {word, word.substr(word.find('=') + 1)}) {
      std::error_code ignored;
      if (IsBelowHere(path) && fs::is_regular_file(path, ignored)) {
        RETURN_IF_ERROR(AddFile(path, cargo));
      }
    }
  }
  return cargo;
}

std::string StageOf(const Host& host) {
  constexpr size_t kLongestName = 40, kDigits = 8;
  std::error_code ignored;
  const fs::path here = fs::current_path(ignored);
  std::string name = here.filename().string().substr(0, kLongestName);
  std::ranges::replace_if(
      name, [](char c) { return !absl::ascii_isalnum(c) && c != '-'; }, '_');
  // Hosts that share their homes after all must not unpack over each other.
  Sha256 hash;
  hash.Add(absl::StrCat(HostName(), " ", host.name, " ", here.string()));
  return absl::StrCat("peertrain-stage/", name, "-", hash.Hex().substr(0, kDigits));
}

std::string UnpackScript(const Host& host) {
  // A file that has gone from a corpus here must go there too. What the job wrote stays.
  return absl::Substitute(
      "mkdir -p $0/$1 && cd $0 && touch $1/$2 && xargs -0 rm -f -- <$1/$2 && rm -r $1 && tar -xomf "
      "-",
      StageOf(host), kStagedTools, kManifest);
}

Crate::~Crate() {
  std::error_code ignored;
  if (!folder_.empty()) fs::remove_all(folder_, ignored);
}

absl::StatusOr<std::vector<std::string>> Crate::Pack(const Cargo& cargo) {
  std::error_code error;
  std::string folder = fs::temp_directory_path(error) / "peertrain-stage-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) {
    return BadInput("cannot make ", absl::Utf8SafeCEscape(folder), ": ", std::strerror(errno));
  }
  folder_ = folder;
  for (const auto& [name, source] : cargo.tools) {
    const fs::path link = fs::path(folder_) / kStagedTools / name;
    fs::create_directories(link.parent_path(), error);
    fs::create_symlink(fs::absolute(source, error), link, error);
    if (error)
      return BadInput("cannot make ", absl::Utf8SafeCEscape(link.string()), ": ", error.message());
  }
  RETURN_IF_ERROR(WriteManifest(cargo, fs::path(folder_) / kStagedTools / kManifest));
  // The next job must be able to replace what is read-only here.
  std::vector<std::string> command = {"tar", "--no-unquote", "--hard-dereference", "--mode=u+rwX"};
  command.insert(command.end(), {"-chf", "-", "-C", folder_, kStagedTools});
  if (!cargo.files.empty()) command.insert(command.end(), {"-C", fs::current_path(error)});
  for (const std::string& file : cargo.files) command.push_back("./" + file);
  return command;
}

}  // namespace peertrain::server
