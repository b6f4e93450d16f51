// Vectors in one file: word2vec's text or binary, fastText's .vec, or GloVe.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "vectors/catalog.h"

namespace peertrain::trainer {

// Tells the format by the content. Gives `sink` at least one row, each finite, or else fails.
absl::Status ReadVectorFile(const std::string& path, const RowSink& sink, VectorCatalog& catalog);

}  // namespace peertrain::trainer
