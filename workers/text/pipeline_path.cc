#include "text/pipeline_path.h"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "base/status.h"
#include "io/files.h"
#include "io/subprocess.h"
#include "text/python_rules.h"

namespace peertrain::trainer {
namespace {

namespace fs = std::filesystem;

// Answers with the package's folder, if any. Looking up a name without dots imports nothing. As
// in spaCy, a folder in the working directory is no package.
constexpr char kFindPackage[] = R"(
import sys
sys.path = [p for p in sys.path if p]
import importlib.util, os
spec = importlib.util.find_spec(sys.argv[1])
folders = list(spec and spec.submodule_search_locations or [])
with os.fdopen(3, "wb") as out:
    out.write(os.fsencode(os.path.abspath(folders[0])) if folders else b"")
)";

bool HasConfig(const fs::path& folder) {
  std::error_code ignored;
  return fs::is_regular_file(folder / "config.cfg", ignored);
}

// A package keeps its pipeline in LANG_NAME-VERSION, and a project or an unpacked archive keeps
// the package in LANG_NAME. Empty if `folder` is neither.
std::string WithinPackage(const fs::path& folder) {
  const absl::StatusOr<std::string> text = ReadFile(folder / "meta.json");
  const auto meta = nlohmann::json::parse(text.value_or(""), nullptr, /*allow_exceptions=*/false);
  const auto field = [&](const char* key) {
    return meta.contains(key) && meta[key].is_string() ? meta[key].get<std::string>() : "";
  };
  const std::string package = absl::StrCat(field("lang"), "_", field("name"));
  const std::string versioned = absl::StrCat(package, "-", field("version"));
  for (const fs::path& place : {folder / versioned, folder / package / versioned}) {
    if (HasConfig(place)) return place;
  }
  return "";
}

absl::StatusOr<std::string> FromFolder(const std::string& folder) {
  if (HasConfig(folder)) return folder;
  if (std::string inner = WithinPackage(folder); !inner.empty()) return inner;
  const fs::path best = fs::path(folder) / "model-best";
  return BadInput(folder, " is no spaCy pipeline, since it has no config.cfg. ",
                  HasConfig(best) ? absl::StrCat("Name ", best.string(), ".")
                                  : "Name a folder that spaCy 3 or peertrain has saved.");
}

bool IsPackageName(const std::string& name) {
  return !name.empty() && std::all_of(name.begin(), name.end(),
                                      [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
}

// Takes milliseconds, and so needs no cache.
absl::StatusOr<std::string> FromPackage(const std::string& name) {
  const auto missing = [&](const auto&... cause) {
    return BadInput("there is no file or folder ", name, ", and ", cause...,
                    ". Give its path, or install it (python -m spacy download ", name,
                    ") and set PEERTRAIN_PYTHON to the Python that has it.");
  };
  const std::string python = FindProgram(PythonName());
  if (python.empty()) return missing("no program ", PythonName(), " to ask for such a package");
  const absl::StatusOr<std::string> folder =
      RunForAnswer({python, "-c", kFindPackage, name}, std::chrono::seconds(60));
  if (!folder.ok()) return missing(python, " failed to look for it: ", folder.status().message());
  if (folder->empty()) return missing(python, " has no such package");
  return FromFolder(*folder);
}

}  // namespace

absl::StatusOr<std::string> FindPipeline(const std::string& name) {
  std::error_code error;
  const fs::file_status status = fs::status(name, error);
  if (fs::is_directory(status)) return FromFolder(name);
  if (fs::exists(status)) {
    return BadInput(name, " is a file, but a spaCy pipeline is a folder. Unpack or install it.");
  }
  if (IsPackageName(name)) return FromPackage(name);
  return BadInput("cannot read ", name, ": ", error.message(), ". Check the path.");
}

}  // namespace peertrain::trainer
