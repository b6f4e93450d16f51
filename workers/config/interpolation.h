#pragma once

#include <nlohmann/json_fwd.hpp>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "config/config_tree.h"

namespace peertrain::trainer {

// Replaces ${section.key}, ${section:key}, ${key} and ${section} by what they name, and $$ by $.
class Interpolator {
 public:
  // `tree` must outlive it.
  explicit Interpolator(const ConfigTree& tree) : tree_(tree) {}

  // The finished value at a dotted path, which must exist.
  absl::StatusOr<nlohmann::json> Resolve(const std::string& name);

  // Whether a value resolved so far named `path`, something in it, or a section around it.
  bool IsReferenced(const std::string& path) const;

 private:
  absl::StatusOr<nlohmann::json> ResolveNode(const ConfigNode& node, const std::string& path,
                                             int depth);
  absl::StatusOr<nlohmann::json> Follow(const std::string& reference, const std::string& from,
                                        int depth);
  // With `as_json`, `text` is a list or object, and strings that go into it are escaped.
  absl::StatusOr<std::string> Substitute(const std::string& text, bool as_json,
                                         const std::string& from, int depth);

  const ConfigTree& tree_;
  std::set<std::string> referenced_;
  size_t resolved_bytes_ = 0;
};

}  // namespace peertrain::trainer
