// Converts between the shapes in which layers keep their parameters and those of spaCy.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "nn/params.h"
#include "peertrain/model.h"
#include "schema/model_spec.h"

namespace peertrain::trainer {

// Parameter values held in host memory, for a model that only predicts.
class LoadedWeights : public ParamValues {
 public:
  const float* Values(Param param) override { return tensors[param.index].data(); }

  // By Param::index.
  std::vector<std::vector<float>> tensors;
};

// `values` must be on the host, with all rows of the tables.
SpacyTensors ToSpacy(const Model& model, ParamValues& values);

// InvalidArgument names a tensor that is missing or has the wrong shape.
absl::StatusOr<LoadedWeights> FromSpacy(const Model& model, const SpacyTensors& tensors);

}  // namespace peertrain::trainer
