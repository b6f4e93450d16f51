#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "config/overrides.h"

namespace peertrain::trainer {

// A section or a value of a config, with its ${references} still in place.
struct ConfigNode {
  std::string name;
  bool is_section = false;
  // A value's text: JSON, a reference, or a string without quotes.
  std::string text;
  std::vector<ConfigNode> children;

  // By dotted path; null when there is none.
  const ConfigNode* Find(const std::string& path) const;
};

// A config file with the command line's overrides and spaCy's defaults merged in.
class ConfigTree {
 public:
  // `text` is the content of `file`.
  static absl::StatusOr<ConfigTree> Parse(const std::string& file, const std::string& text,
                                          const std::vector<Override>& overrides);

  const ConfigNode& root() const { return root_; }

  // The paths of the overrides that added a key, as opposed to changing one.
  const std::vector<std::string>& added_paths() const { return added_paths_; }

  // Puts a JSON value, in which $ means nothing, at `path`. `origin` is for Locate.
  void Replace(const std::string& path, const std::string& json, const std::string& origin);
  // Adds what the tree lacks of a config's text.
  void FillDefaults(const char* defaults);

  // How a message about `path` starts: "config.cfg:12: training.dropout".
  std::string Locate(const std::string& path) const;

  // In spaCy's config format.
  std::string ToString() const;

 private:
  ConfigTree() = default;

  std::string file_;
  ConfigNode root_{.is_section = true};
  // By path: ":12", or words that point to the command line.
  std::map<std::string, std::string> origins_;
  std::map<std::string, std::string> replaced_;
  std::vector<std::string> added_paths_;
};

// "a.b", or "b" at the root.
std::string JoinPath(const std::string& section, const std::string& key);

}  // namespace peertrain::trainer
