#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "config/config_tree.h"
#include "spacy_io/pipeline_layout.h"

namespace peertrain::trainer {

// By component.
using Origins = std::map<std::string, Origin>;

// Gives each of the pipeline's components with `source = ...` the section that it has there, as
// spaCy does in the config that it saves.
absl::StatusOr<Origins> TakeSourcedSections(ConfigTree& tree, std::vector<std::string>& warnings);

}  // namespace peertrain::trainer
