#include "huggingface/hub_model.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "huggingface/pickled_weights.h"
#include "io/files.h"
#include "io/subprocess.h"
#include "subwords/subword_tokenizer.h"
#include "text/python_rules.h"

namespace peertrain::trainer {
namespace {

namespace fs = std::filesystem;

constexpr char kSafeWeights[] = "model.safetensors";
constexpr char kPickledWeights[] = "pytorch_model.bin";

// Takes the name and the small files, and answers with the folder.
constexpr char kDownload[] = R"(
import sys
sys.path = [p for p in sys.path if p]
import os
from huggingface_hub import snapshot_download
for weights in ("model.safetensors", "pytorch_model.bin"):
    folder = snapshot_download(sys.argv[1], allow_patterns=[*sys.argv[2:], weights])
    if os.path.exists(os.path.join(folder, weights)):
        break
with os.fdopen(3, "wb") as out:
    out.write(os.fsencode(folder))
)";

bool Holds(const fs::path& folder, const char* name) {
  std::error_code ignored;
  return fs::exists(folder / name, ignored);
}

// As huggingface_hub chooses it.
fs::path HubCache() {
  constexpr std::pair<const char*, const char*> kPlaces[] = {{"HF_HUB_CACHE", ""},
                                                             {"HUGGINGFACE_HUB_CACHE", ""},
                                                             {"HF_HOME", "hub"},
                                                             {"XDG_CACHE_HOME", "huggingface/hub"},
                                                             {"HOME", ".cache/huggingface/hub"}};
  for (const auto& [variable, below] : kPlaces) {
    const char* folder = std::getenv(variable);
    if (folder != nullptr && *folder != '\0') return fs::path(folder) / below;
  }
  return {};
}

// "model" or "owner/model".
bool IsHubName(const std::string& name) {
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.' || c == '/';
  };
  return !name.empty() && absl::ascii_isalnum(name.front()) && name.back() != '/' &&
         std::ranges::all_of(name, allowed) && std::ranges::count(name, '/') <= 1 &&
         name.find("..") == std::string::npos;
}

absl::StatusOr<std::string> Download(const std::string& name) {
  const std::string python = FindProgram(PythonName());
  if (python.empty()) return BadInput("there is no program ", PythonName());
  std::vector<std::string> command = {python, "-c", kDownload, name, "config.json"};
  command.insert(command.end(), std::begin(kTokenizerFiles), std::end(kTokenizerFiles));
  absl::StatusOr<std::string> folder = RunForAnswer(command, std::chrono::hours(1));
  return folder.ok() ? folder : BadInput(python, " failed: ", folder.status().message());
}

absl::StatusOr<std::string> FolderOfName(const std::string& name) {
  const fs::path repository = HubCache() / ("models--" + absl::StrReplaceAll(name, {{"/", "--"}}));
  std::string revision = ReadFile(repository / "refs" / "main").value_or("");
  absl::StripAsciiWhitespace(&revision);
  const fs::path cached = repository / "snapshots" / revision;
  const bool usable = Holds(cached, "config.json") &&
                      (Holds(cached, kSafeWeights) || Holds(cached, kPickledWeights)) &&
                      (Holds(cached, "tokenizer.json") || Holds(cached, "vocab.txt") ||
                       (Holds(cached, "vocab.json") && Holds(cached, "merges.txt")));
  // The cache may hold only what some program asked for, and this file can change every id.
  const bool whole = Holds(cached, "tokenizer_config.json") ||
                     Holds(repository / ".no_exist" / revision, "tokenizer_config.json");
  if (usable && whole) return cached.string();
  absl::StatusOr<std::string> folder = Download(name);
  if (folder.ok()) return folder;
  if (usable) return cached.string();
  return BadInput(Quoted(name), " is no folder, is not in the cache ", HubCache().string(),
                  ", and cannot be downloaded: ", folder.status().message(),
                  ". Check the name, give a folder, or set PEERTRAIN_PYTHON to a Python that has "
                  "huggingface_hub");
}

absl::StatusOr<HubModel> ReadFolder(const fs::path& folder) {
  if (!Holds(folder, "config.json")) {
    return BadInput(folder.string(), " is no Hugging Face model, since it has no config.json",
                    Holds(folder, "config.cfg") ? R"(: take a pipeline with source = "...")" : "");
  }
  HubModel model{.source = folder, .weights = {folder / kSafeWeights}};
  ASSIGN_OR_RETURN(model.config, ReadFile(folder / "config.json"));
  for (const char* name : kTokenizerFiles) {
    if (!Holds(folder, name)) continue;
    ASSIGN_OR_RETURN(model.tokenizer[name], ReadFile(folder / name));
  }
  if (Holds(folder, kSafeWeights)) return model;
  if (!Holds(folder, kPickledWeights)) {
    return BadInput(folder.string(), " has neither ", kSafeWeights, " nor ", kPickledWeights,
                    ": save the model there in one file, with save_pretrained");
  }
  ASSIGN_OR_RETURN(model.weights, ConvertPickled({folder / kPickledWeights}));
  return model;
}

}  // namespace

absl::StatusOr<HubModel> FindHubModel(const std::string& name) {
  std::error_code ignored;
  if (fs::is_directory(name, ignored)) return ReadFolder(name);
  if (fs::exists(name, ignored)) return BadInput(name, " is a file: name the model's folder");
  if (!IsHubName(name)) {
    return BadInput(Quoted(name), " is neither a folder nor a name such as roberta-base");
  }
  ASSIGN_OR_RETURN(const std::string folder, FolderOfName(name));
  return ReadFolder(folder);
}

}  // namespace peertrain::trainer
