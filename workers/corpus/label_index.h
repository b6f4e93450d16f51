#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/status.h"
#include "schema/doc.h"
#include "text/string_map.h"

namespace peertrain::trainer {

// Numbers the labels of one kind as they appear, after those that `names` holds already.
class LabelIndex {
 public:
  // `kind` is plural, as in "tags". `names` must outlive it.
  LabelIndex(std::vector<std::string>& names, const char* kind) : names_(names), kind_(kind) {
    for (size_t i = 0; i < names.size(); ++i) ids_[names[i]] = static_cast<int16_t>(i);
  }

  absl::StatusOr<int16_t> Id(const std::string& name) {
    if (const int16_t* known = Find(ids_, name)) return *known;
    if (names_.size() >= kMaxLabels) {
      return BadInput("there are more than ", kMaxLabels, " ", kind_,
                      ". Check that the labels are types, not names or other text.");
    }
    names_.push_back(name);
    return ids_[name] = static_cast<int16_t>(names_.size() - 1);
  }

  const std::vector<std::string>& names() const { return names_; }

 private:
  std::vector<std::string>& names_;
  const char* kind_;
  StringMap<int16_t> ids_;
};

}  // namespace peertrain::trainer
