// `peertrain predict`.
#pragma once

#include "absl/status/status.h"
#include "training/inference.h"

namespace peertrain::trainer {

// Writes each input document with what the pipeline says of it, in order.
absl::Status Predict(const InferenceOptions& options);

}  // namespace peertrain::trainer
