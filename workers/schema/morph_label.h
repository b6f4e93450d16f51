#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace peertrain::trainer {

// A morphologizer's label, such as "Case=Nom|POS=PRON", taken apart.
struct MorphParts {
  explicit MorphParts(std::string_view label) {
    while (!label.empty()) {
      const std::string_view part = label.substr(0, label.find('|'));
      label.remove_prefix(std::min(label.size(), part.size() + 1));
      if (part.starts_with("POS=")) {
        pos = part.substr(4);
      } else if (part != "_") {
        features.emplace_back(part);
      }
    }
  }

  // Between bars; empty for none.
  std::string JoinedFeatures() const {
    std::string joined;
    for (const std::string& feature : features) joined += (joined.empty() ? "" : "|") + feature;
    return joined;
  }

  std::string pos;
  std::vector<std::string> features;
};

}  // namespace peertrain::trainer
