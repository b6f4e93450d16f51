// A transformer's parameters, in the shapes and under the names that Hugging Face has them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "peertrain/model.h"
#include "schema/transformer_spec.h"

namespace peertrain::trainer {

// Of a dense layer, with a weight of [outputs, inputs], or of a layer norm.
struct WeightAndBias {
  Param weight;
  Param bias;
};

struct TransformerLayerParams {
  // Queries, keys and values.
  WeightAndBias attention_inputs[3];
  WeightAndBias attention_output;
  WeightAndBias attention_norm;
  WeightAndBias widen;
  WeightAndBias narrow;
  WeightAndBias output_norm;
};

struct TransformerParams {
  // Adds them to `model`, with the random values of an untrained transformer.
  TransformerParams(Model& model, const TransformerShape& shape, ParamOptions word_options);

  Param words;
  Param positions;
  std::optional<Param> token_types;
  WeightAndBias embedding_norm;
  std::vector<TransformerLayerParams> layers;
};

// Such as "embeddings.LayerNorm.bias". Empty for a parameter that is no transformer's.
std::string HuggingFaceName(const Key& key);

}  // namespace peertrain::trainer
