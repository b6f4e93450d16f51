// Converts between the shapes in which layers keep their parameters and those of spaCy.
#pragma once

#include <cstdint>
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

// `values` must be on the host, with all rows of the tables. A transformer's are left out.
SpacyTensors ToSpacy(const ModelSpec& spec, const Model& model, ParamValues& values);

// InvalidArgument names a tensor that is missing or has the wrong shape. A transformer's values
// come from their initializers.
absl::StatusOr<LoadedWeights> FromSpacy(const ModelSpec& spec, const Model& model,
                                        const SpacyTensors& tensors);

// `model`, in which the parameters that `tensors` has start from those values.
absl::StatusOr<Model> StartingFrom(const ModelSpec& spec, const Model& model,
                                   const SpacyTensors& tensors);

// Sets the head's BowSpec::slots to those that are `used` or that have a weight in `tensors`.
void KeepSlots(std::vector<bool> used, const SpacyTensors& tensors, HeadSpec& head);

}  // namespace peertrain::trainer
