#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace peertrain::trainer {

// The folder with config.cfg that `name` stands for, as in spacy.load: a pipeline's folder, the
// folder of a package, or the name of one that $PEERTRAIN_PYTHON or python3 has installed.
absl::StatusOr<std::string> FindPipeline(const std::string& name);

}  // namespace peertrain::trainer
