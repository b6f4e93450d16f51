#pragma once

#include "absl/status/status.h"
#include "huggingface/hub_model.h"
#include "schema/transformer_spec.h"

namespace peertrain::trainer {

// Writes the spec's two configs into the model's files, so that what is saved has them, and then
// completes the spec from those files. Refuses by name what peertrain cannot compute.
absl::Status Configure(HubModel& model, TransformerSpec& spec);

}  // namespace peertrain::trainer
