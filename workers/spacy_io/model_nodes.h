// The layers of spaCy's models, in the order in which a `model` file lists them.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "schema/model_spec.h"

namespace peertrain::trainer {

struct ModelNode {
  // Thinc's name for this kind of layer.
  std::string kind;
  // The layer's name in SpacyTensors, if it has parameters.
  std::string layer;
  // By parameter name.
  std::map<std::string, std::vector<int64_t>> shapes;
  // Sizes that spaCy cannot take from the config.
  std::map<std::string, int64_t> dims;
  // The hash seed of an embedding table.
  uint64_t seed = 0;
};

std::vector<ModelNode> Tok2VecNodes(const ModelSpec& spec);
std::vector<ModelNode> NerNodes(const ModelSpec& spec, int64_t classes);

}  // namespace peertrain::trainer
