// Converts between the shapes in which layers keep their parameters and those of spaCy.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "peertrain/model.h"
#include "schema/model_spec.h"

namespace peertrain::trainer {

// `values` are on the host.
SpacyTensor ToSpacyLayout(const ParamSpec& param, const float* values);

// InvalidArgument if the parameter's tensor is missing or has the wrong shape.
absl::StatusOr<std::vector<float>> FromSpacyLayout(const ParamSpec& param,
                                                   const SpacyTensors& tensors);

}  // namespace peertrain::trainer
