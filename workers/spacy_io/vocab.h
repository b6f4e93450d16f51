// A pipeline's vocab/ folder.
#pragma once

#include <memory>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "spacy_io/pipeline.h"
#include "text/lexicon.h"

namespace peertrain::trainer {

// Empty if the pipeline at `dir` has no such table.
absl::StatusOr<NormTable> ReadNorms(const std::string& dir);
// Has `pipeline` keep the lookup tables of the one at `dir`, its norms among them.
absl::Status KeepLookups(const std::string& dir, Pipeline& pipeline);

// Has `pipeline` save these vectors, of which there are some, and offers them to its model.
void UseVectors(std::shared_ptr<const Vectors> vectors, Pipeline& pipeline);

// Has `pipeline` keep the strings of its labels, of its vectors and of the pipelines at `dirs`.
absl::Status KeepStrings(const std::set<std::string>& dirs, Pipeline& pipeline);

}  // namespace peertrain::trainer
