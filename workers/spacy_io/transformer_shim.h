// What spacy-transformers keeps of a Hugging Face model within a component's `model` file.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "huggingface/hub_model.h"

namespace peertrain::trainer {

// `path` is that file, or the folder that spacy-transformers 1.0 has in its place.
absl::StatusOr<HubModel> ReadShim(const std::string& path);

// All that comes before the weights, which take `weights_bytes` as a safetensors file.
std::string BeginShim(const HubModel& model, size_t weights_bytes);

}  // namespace peertrain::trainer
