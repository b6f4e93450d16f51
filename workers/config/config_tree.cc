#include "config/config_tree.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/check.h"
#include "base/status.h"
#include "config/defaults.h"
#include "config/ini.h"
#include "config/json_value.h"

namespace peertrain::trainer {
namespace {

template <typename Node>
Node* FindChild(Node& section, absl::string_view name) {
  const auto child = std::find_if(section.children.begin(), section.children.end(),
                                  [&](const ConfigNode& node) { return node.name == name; });
  return child == section.children.end() ? nullptr : &*child;
}

// Finds or adds the node at `path`. A value on the way there gives way to a section.
ConfigNode& Place(ConfigNode& root, const std::string& path) {
  ConfigNode* node = &root;
  for (const absl::string_view name : absl::StrSplit(path, '.')) {
    node->is_section = true;
    ConfigNode* child = FindChild(*node, name);
    node = child != nullptr ? child
                            : &node->children.emplace_back(ConfigNode{.name = std::string(name)});
  }
  return *node;
}

// An inline object becomes a section, so that defaults and overrides reach into it.
void Assign(ConfigNode& node, const Json& value) {
  node.children.clear();
  node.is_section = value.is_object();
  if (!node.is_section) {
    node.text = Dump(value);
    return;
  }
  for (const auto& item : value.items()) {
    Assign(node.children.emplace_back(ConfigNode{.name = item.key()}), item.value());
  }
}

void AssignText(ConfigNode& node, const std::string& text) {
  const Json value = ParseJson(text);
  if (!value.is_discarded()) return Assign(node, value);
  node = {.name = node.name, .text = text};
}

// Cuts a comment after a complete value. Elsewhere a # belongs to a string without quotes.
std::string WithoutComment(const std::string& text) {
  if (absl::StrContains(text, "\n") || !ParseJson(text).is_discarded()) return text;
  for (size_t mark = 1; mark < text.size(); ++mark) {
    if ((text[mark] != '#' && text[mark] != ';') || !absl::ascii_isblank(text[mark - 1])) continue;
    std::string value(absl::StripTrailingAsciiWhitespace(text.substr(0, mark)));
    if (IsReference(value) || !ParseJson(value).is_discarded()) return value;
  }
  return text;
}

void Insert(ConfigNode& root, const IniEntry& entry) {
  ConfigNode& node = Place(root, entry.path);
  if (entry.is_section) {
    node.is_section = true;
  } else {
    AssignText(node, WithoutComment(entry.value));
  }
}

ConfigNode Defaults(const char* text) {
  const absl::StatusOr<std::vector<IniEntry>> entries = ParseIni("defaults", text);
  PEERTRAIN_CHECK(entries.ok());
  ConfigNode root;
  for (const IniEntry& entry : *entries) Insert(root, entry);
  return root;
}

// A section that names another function than the default one inherits none of its arguments.
void FillFrom(const ConfigNode& defaults, ConfigNode& section) {
  for (const ConfigNode& child : section.children) {
    if (!absl::StartsWith(child.name, "@")) continue;
    const ConfigNode* function = FindChild(defaults, child.name);
    if (function == nullptr) return;
    if (function->text != child.text && function->text != "\"" + child.text + "\"") return;
  }
  for (const ConfigNode& fallback : defaults.children) {
    ConfigNode* child = FindChild(section, fallback.name);
    if (child == nullptr) {
      section.children.push_back(fallback);
    } else if (child->is_section && fallback.is_section) {
      FillFrom(fallback, *child);
    }
  }
}

void FillFactoryDefaults(ConfigNode& components) {
  const ConfigNode defaults = Defaults(kFactoryDefaults);
  for (ConfigNode& component : components.children) {
    const ConfigNode* factory = FindChild(component, "factory");
    if (factory == nullptr) continue;
    const std::string name = absl::StrReplaceAll(factory->text, {{"\"", ""}});
    if (const ConfigNode* found = FindChild(defaults, name)) FillFrom(*found, component);
  }
}

// A path that the shell expanded may hold a $ that means nothing to the config.
std::string EscapeLoneDollars(const std::string& text) {
  return absl::StrReplaceAll(text, {{"${", "${"}, {"$", "$$"}});
}

void Write(const ConfigNode& section, const std::string& path, std::string& out) {
  if (!path.empty()) absl::StrAppend(&out, out.empty() ? "[" : "\n[", path, "]\n");
  for (const ConfigNode& child : section.children) {
    if (child.is_section) continue;
    const std::string text = absl::StrReplaceAll(
        child.text, {{"\n", "\n    "}, {"${", "${"}, {"$$", "$$"}, {"$", "$$"}});
    const bool needs_quotes = !absl::StrContains(text, "${") && ParseJson(text).is_discarded();
    absl::StrAppend(&out, child.name, " = ", needs_quotes ? Dump(text) : text, "\n");
  }
  for (const ConfigNode& child : section.children) {
    if (child.is_section) Write(child, JoinPath(path, child.name), out);
  }
}

}  // namespace

std::string JoinPath(const std::string& section, const std::string& key) {
  return section.empty() ? key : absl::StrCat(section, ".", key);
}

const ConfigNode* ConfigNode::Find(const std::string& path) const {
  const ConfigNode* node = this;
  for (const absl::string_view part : absl::StrSplit(path, '.')) {
    if (node != nullptr) node = FindChild(*node, part);
  }
  return node;
}

absl::StatusOr<ConfigTree> ConfigTree::Parse(const std::string& file, const std::string& text,
                                             const std::vector<Override>& overrides) {
  ConfigTree tree;
  tree.file_ = file;
  const auto check_depth = [&](const std::string& path) {
    if (std::count(path.begin(), path.end(), '.') < kMaxConfigDepth) return absl::OkStatus();
    return BadInput(tree.Locate(path), " is nested over ", kMaxConfigDepth, " deep: shorten it");
  };

  ASSIGN_OR_RETURN(const std::vector<IniEntry> entries, ParseIni(file, text));
  if (entries.empty()) return BadInput(file, " is empty: give a spaCy config");
  for (const IniEntry& entry : entries) {
    tree.origins_[entry.path] = absl::StrCat(":", entry.line);
    RETURN_IF_ERROR(check_depth(entry.path));
    Insert(tree.root_, entry);
  }

  const ConfigNode defaults = Defaults(kDefaultConfig);
  for (const Override& setting : overrides) {
    tree.origins_[setting.path] = " (as changed on the command line)";
    RETURN_IF_ERROR(check_depth(setting.path));
    const size_t dot = setting.path.rfind('.');
    const std::string parent = setting.path.substr(0, dot);
    const ConfigNode* holder = tree.root_.Find(parent);
    if (holder != nullptr && !holder->is_section && setting.path[dot + 1] != '@') {
      return BadInput(tree.Locate(parent), " is a value, so --", setting.path,
                      " names nothing: use --", parent);
    }
    if (tree.root_.Find(setting.path) == nullptr && defaults.Find(setting.path) == nullptr) {
      tree.added_paths_.push_back(setting.path);
    }
    AssignText(Place(tree.root_, setting.path), EscapeLoneDollars(setting.value));
  }
  FillFrom(defaults, tree.root_);
  FillFactoryDefaults(*FindChild(tree.root_, "components"));
  return tree;
}

void ConfigTree::Replace(const std::string& path, const std::string& json,
                         const std::string& origin) {
  std::erase_if(origins_, [&](const auto& entry) { return entry.first.starts_with(path + "."); });
  AssignText(Place(root_, path), absl::StrReplaceAll(json, {{"$", "$$"}}));
  replaced_[path] = origins_[path] = origin;
}

void ConfigTree::FillDefaults(const char* defaults) {
  const ConfigNode filler = Defaults(defaults);
  std::erase_if(added_paths_, [&](const std::string& path) { return filler.Find(path); });
  FillFrom(filler, root_);
}

std::string ConfigTree::Locate(const std::string& path) const {
  for (const auto& [section, words] : replaced_) {
    if (path.starts_with(section + ".")) return absl::StrCat(file_, words, ": ", path);
  }
  auto origin = origins_.find(path);
  // A section that only an override made has no line of its own, and nor has a default.
  if (origin == origins_.end()) {
    origin = origins_.lower_bound(path + ".");
    if (origin != origins_.end() && !absl::StartsWith(origin->first, path + ".")) {
      origin = origins_.end();
    }
  }
  return absl::StrCat(file_, origin == origins_.end() ? "" : origin->second, ": ", path);
}

std::string ConfigTree::ToString() const {
  std::string out;
  Write(root_, "", out);
  return out;
}

}  // namespace peertrain::trainer
