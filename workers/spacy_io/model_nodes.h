// The layers of spaCy's models, in the order in which a `model` file lists them.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "spacy_io/pipeline_layout.h"

namespace peertrain::trainer {

struct ModelNode {
  // Thinc's name for this kind of layer.
  std::string kind;
  // The layer's name in SpacyTensors, if it has parameters.
  std::string layer;
  // By parameter name. An empty shape stands for any.
  std::map<std::string, std::vector<int64_t>> shapes;
  // Sizes that spaCy cannot take from the config.
  std::map<std::string, int64_t> dims;
  // The hash seed of an embedding table.
  uint64_t seed = 0;
};

// The kinds of spacy-transformers' TransformerModel, and of its layer that has the shim.
inline constexpr char kTransformerNode[] = "transformer";
inline constexpr char kShimNode[] = "hf-pytorch";

std::vector<ModelNode> EncoderNodes(const EncoderSpec& encoder, int vectors_width);
// With `listens`, a listener stands where the head's encoder would.
std::vector<ModelNode> HeadNodes(const ModelSpec& spec, const HeadSpec& head, bool listens);
// Of a component whose sizes we do not know, before or after its listener is replaced.
std::vector<ModelNode> GraftNodes(const Graft& graft, int vectors_width, bool listens);

}  // namespace peertrain::trainer
