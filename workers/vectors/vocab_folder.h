// Vectors as spaCy keeps them, in a pipeline's vocab/.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "vectors/catalog.h"
#include "vectors/npy.h"

namespace peertrain::trainer {

// The attribute that the folder's vectors.cfg names. Refuses floret vectors.
absl::StatusOr<std::string> ReadVectorsAttr(const std::string& folder);

// Reads what goes with `table`, which is the folder's `vectors`.
absl::StatusOr<VectorCatalog> ReadVocabFolder(const std::string& folder, const NpyTable& table);

// The text of vectors.cfg. `attr` is one that ReadVectorsAttr gives.
std::string VectorsConfig(const std::string& attr);

// `path` is a floret table or a pipeline's.
absl::Status RefuseFloret(const std::string& path);

}  // namespace peertrain::trainer
