#include "config/config.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "base/status.h"
#include "config/config_tree.h"
#include "config/defaults.h"
#include "config/initialize_section.h"
#include "config/model_sections.h"
#include "config/pretraining_section.h"
#include "config/section.h"
#include "config/training_sections.h"
#include "config/wording.h"

namespace peertrain::trainer {
namespace {

constexpr size_t kMaxConfigBytes = 256 << 10;

bool IsOneOf(const std::string& name, const std::vector<std::string>& names) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

// The sections whose keys mean something by themselves. Keys elsewhere are variables.
std::vector<std::string> SettingSections() {
  return {"nlp", "components", "corpora", "training", "initialize"};
}

std::vector<std::string> ChildNames(const ConfigNode& section) {
  std::vector<std::string> names;
  names.reserve(section.children.size());
  for (const ConfigNode& child : section.children) names.push_back(child.name);
  return names;
}

// Users may add variables and sections of their own, so a misspelt name shows only in that
// nothing refers to it.
void CheckOwnNames(const ConfigReader& reader, Section section,
                   const std::vector<std::string>& known) {
  for (const std::string& name : section.Keys()) {
    section.Ignore(name);
    if (IsOneOf(name, known) || reader.IsUsed(JoinPath(section.path(), name))) continue;
    const std::string nearest = NearMiss(name, known);
    if (nearest.empty()) {
      section.Warn(name, "has no effect: it is no setting, and nothing refers to it");
    } else {
      section.Fail(name, absl::StrCat("is unknown: did you mean ", nearest, "?"));
    }
  }
}

absl::Status CheckOverrides(const ConfigTree& tree, const ConfigReader& reader,
                            const std::vector<Override>& overrides,
                            const std::vector<std::string>& read_sections,
                            std::vector<std::string>& warnings) {
  for (const Override& setting : overrides) {
    const std::string& path = setting.path;
    if (IsOneOf(path.substr(0, path.find('.')), read_sections) || reader.IsUsed(path)) continue;
    if (!IsOneOf(path, tree.added_paths())) {
      warnings.push_back(
          absl::StrCat(tree.Locate(path), " has no effect: nothing that is used refers to it"));
      continue;
    }
    const size_t dot = path.rfind('.');
    const std::string name = path.substr(dot + 1);
    const ConfigNode* section = tree.root().Find(path.substr(0, dot));
    if (section == nullptr) continue;  // A later override replaced it.
    std::vector<std::string> others = ChildNames(*section);
    std::erase(others, name);
    return BadInput(tree.Locate(path), " is an unknown key: ", Suggest(name, others));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> ReadConfigFile(const std::string& file) {
  std::string text(kMaxConfigBytes + 1, '\0');
  std::FILE* stream = std::fopen(file.c_str(), "rb");
  int error = stream == nullptr ? errno : 0;
  if (stream != nullptr) {
    text.resize(std::fread(text.data(), 1, text.size(), stream));
    if (std::ferror(stream) != 0) error = errno;
    std::fclose(stream);
  }
  if (error != 0) {
    return BadInput("cannot read the config ", file, ": ", std::strerror(error),
                    ". Give the path of a spaCy config file");
  }
  if (text.size() > kMaxConfigBytes) {
    return BadInput(file, " is over 256 KB, so it is no config: give a spaCy config file");
  }
  return text;
}

// After all of `read_sections` have been read.
absl::Status FinishConfig(const ConfigTree& tree, ConfigReader& reader,
                          const std::vector<Override>& overrides,
                          const std::vector<std::string>& read_sections,
                          const std::vector<std::string>& vector_switches, Config& config) {
  std::vector<std::string> sections = SettingSections();
  sections.insert(sections.end(), {"paths", "system", "pretraining", "vars", "variables"});
  CheckOwnNames(reader, reader.Open(""), sections);
  CheckOwnNames(reader, reader.Open("system"), {"seed", "gpu_allocator"});
  config.warnings.insert(config.warnings.end(), reader.warnings().begin(), reader.warnings().end());
  RETURN_IF_ERROR(reader.Finish());
  RETURN_IF_ERROR(CheckOverrides(tree, reader, overrides, read_sections, config.warnings));

  config.values = reader.values();
  config.filled_text = tree.ToString();
  ConfigTree without_vectors = tree;
  for (const std::string& path : vector_switches) without_vectors.Replace(path, "false", "");
  config.filled_text_without_vectors = without_vectors.ToString();
  return absl::OkStatus();
}

absl::StatusOr<PipelineLayout> LayoutWithout(const ConfigTree& tree,
                                             const std::vector<std::string>& left_out) {
  ConfigReader reader(tree, {"nlp", "components"});
  PipelineLayout layout = ReadPredictingLayout(reader, left_out);
  RETURN_IF_ERROR(reader.Finish());
  return layout;
}

// A saved pipeline's [training] may hold anything, so what cannot be read counts as none.
std::vector<std::string> FrozenInTraining(const ConfigTree& tree) {
  ConfigReader reader(tree, {"training"});
  std::vector<std::string> names = reader.Open("training").Strings("frozen_components");
  return reader.failed() ? std::vector<std::string>() : names;
}

bool RunsAllOf(const PipelineLayout& layout, const PipelineLayout& other) {
  return std::equal(
      layout.components.begin(), layout.components.end(), other.components.begin(),
      [](const Component& a, const Component& b) { return a.head >= 0 || b.head < 0; });
}

}  // namespace

absl::StatusOr<Config> LoadConfig(const std::string& file, const std::vector<Override>& overrides) {
  ASSIGN_OR_RETURN(const std::string text, ReadConfigFile(file));
  return ParseConfig(file, text, overrides);
}

absl::StatusOr<Config> ParseConfig(const std::string& file, const std::string& text,
                                   const std::vector<Override>& overrides) {
  ASSIGN_OR_RETURN(ConfigTree tree, ConfigTree::Parse(file, text, overrides));
  Config config;
  ASSIGN_OR_RETURN(const Origins origins, TakeSourcedSections(tree, config.warnings));
  ConfigReader reader(tree, ChildNames(tree.root()));
  std::vector<std::string> vector_switches;
  config.layout = ReadTrainedLayout(reader, origins, vector_switches);
  config.training = ReadTrainingSections(reader, config.layout);
  config.initialize = ReadInitializeSection(reader, config.layout);
  RETURN_IF_ERROR(
      FinishConfig(tree, reader, overrides, SettingSections(), vector_switches, config));
  return config;
}

absl::StatusOr<Config> LoadPretrainingConfig(const std::string& file,
                                             const std::vector<Override>& overrides) {
  ASSIGN_OR_RETURN(const std::string text, ReadConfigFile(file));
  ASSIGN_OR_RETURN(ConfigTree tree, ConfigTree::Parse(file, text, overrides));
  tree.FillDefaults(kPretrainingDefaults);
  Config config;
  ASSIGN_OR_RETURN(const Origins origins, TakeSourcedSections(tree, config.warnings));
  ConfigReader reader(tree, ChildNames(tree.root()));
  std::vector<std::string> vector_switches;
  ReadPretrainingSections(reader, origins, vector_switches, config);
  RETURN_IF_ERROR(FinishConfig(tree, reader, overrides, {"pretraining"}, vector_switches, config));
  return config;
}

absl::StatusOr<PipelineLayout> ParsePipelineLayout(const std::string& file,
                                                   const std::string& text) {
  ASSIGN_OR_RETURN(const ConfigTree tree, ConfigTree::Parse(file, text, {}));
  // What was trained must run. What was frozen joins it if it can, and displaces nothing.
  const std::vector<std::string> frozen = FrozenInTraining(tree);
  std::vector<std::string> left_out = frozen;
  absl::StatusOr<PipelineLayout> layout = LayoutWithout(tree, left_out);
  for (const std::string& name : frozen) {
    std::vector<std::string> fewer = left_out;
    std::erase(fewer, name);
    absl::StatusOr<PipelineLayout> larger = LayoutWithout(tree, fewer);
    if (!larger.ok() || (layout.ok() && !RunsAllOf(*larger, *layout))) continue;
    layout = std::move(larger);
    left_out = std::move(fewer);
  }
  return layout;
}

}  // namespace peertrain::trainer
