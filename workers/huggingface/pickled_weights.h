#pragma once

#include "absl/status/statusor.h"
#include "huggingface/hub_model.h"

namespace peertrain::trainer {

// Has Python's PyTorch read what torch.save wrote, with weights_only, so that no code in it runs.
// The result is a safetensors file in the user's cache, which serves until the original changes.
absl::StatusOr<FilePart> ConvertPickled(const FilePart& pickled);

}  // namespace peertrain::trainer
