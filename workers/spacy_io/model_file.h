// A component's `model` file, in which Thinc stores the parameters of each layer.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "schema/model_spec.h"
#include "spacy_io/model_nodes.h"

namespace peertrain::trainer {

// `tensors` must hold every parameter of `nodes`, in its shape.
std::string SerializeModel(std::span<const ModelNode> nodes, const SpacyTensors& tensors);

// The file of a model with a transformer, around the bytes of its shim.
struct ModelAroundShim {
  std::string before;
  std::string after;
};
ModelAroundShim SerializeModel(std::span<const ModelNode> nodes, const SpacyTensors& tensors,
                               size_t shim_bytes);

// Adds the parameters of `nodes` to `tensors`. Refuses a file of other layers or shapes.
absl::Status ParseModel(std::string_view bytes, std::span<const ModelNode> nodes,
                        SpacyTensors& tensors);
// The same for the file at `path`, which the refusal names.
absl::Status ReadModel(const std::string& path, std::span<const ModelNode> nodes,
                       SpacyTensors& tensors);

// The refusal of one of a pipeline's files.
absl::Status Unusable(const std::string& path, const absl::Status& cause);

}  // namespace peertrain::trainer
