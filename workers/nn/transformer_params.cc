#include "nn/transformer_params.h"

#include <string_view>

namespace peertrain::trainer {
namespace {

// No component's name has a dot, so no other layer's begins so.
constexpr std::string_view kTransformerLayers = "transformer.model.";
constexpr float kUntrainedDeviation = 0.02f;

struct LayerNames {
  const char* layers;
  const char* attention_inputs[3];
  const char* attention_output;
  const char* attention_norm;
  const char* widen;
  const char* narrow;
  const char* output_norm;
};

constexpr LayerNames kBertNames = {
    "encoder.layer.",
    {"attention.self.query", "attention.self.key", "attention.self.value"},
    "attention.output.dense",
    "attention.output.LayerNorm",
    "intermediate.dense",
    "output.dense",
    "output.LayerNorm"};
constexpr LayerNames kDistilBertNames = {
    "transformer.layer.", {"attention.q_lin", "attention.k_lin", "attention.v_lin"},
    "attention.out_lin",  "sa_layer_norm",
    "ffn.lin1",           "ffn.lin2",
    "output_layer_norm"};

Key KeyOf(const std::string& layer, const char* name) {
  return {std::string(kTransformerLayers) + layer, name};
}

Param AddMatrix(Model& model, const std::string& layer, int rows, int cols,
                ParamOptions options = {}) {
  return model.Add(KeyOf(layer, "weight"), {rows, cols}, Normal(0, kUntrainedDeviation), options);
}

WeightAndBias AddDense(Model& model, const std::string& layer, int outputs, int inputs) {
  return {AddMatrix(model, layer, outputs, inputs),
          model.Add(KeyOf(layer, "bias"), {outputs}, Constant(0))};
}

WeightAndBias AddNorm(Model& model, const std::string& layer, int width) {
  return {model.Add(KeyOf(layer, "weight"), {width}, Constant(1)),
          model.Add(KeyOf(layer, "bias"), {width}, Constant(0))};
}

}  // namespace

TransformerParams::TransformerParams(Model& model, const TransformerShape& shape,
                                     ParamOptions word_options)
    : words(AddMatrix(model, "embeddings.word_embeddings", shape.vocabulary, shape.width,
                      word_options)),
      positions(AddMatrix(model, "embeddings.position_embeddings", shape.positions, shape.width)),
      embedding_norm(AddNorm(model, "embeddings.LayerNorm", shape.width)),
      layers(shape.depth) {
  const int width = shape.width;
  if (shape.token_types > 0) {
    token_types = AddMatrix(model, "embeddings.token_type_embeddings", shape.token_types, width);
  }
  const LayerNames& names =
      shape.kind == TransformerShape::Kind::kDistilBert ? kDistilBertNames : kBertNames;
  for (size_t i = 0; i < layers.size(); ++i) {
    const std::string in = names.layers + std::to_string(i) + ".";
    layers[i] = {{AddDense(model, in + names.attention_inputs[0], width, width),
                  AddDense(model, in + names.attention_inputs[1], width, width),
                  AddDense(model, in + names.attention_inputs[2], width, width)},
                 AddDense(model, in + names.attention_output, width, width),
                 AddNorm(model, in + names.attention_norm, width),
                 AddDense(model, in + names.widen, shape.inner_width, width),
                 AddDense(model, in + names.narrow, width, shape.inner_width),
                 AddNorm(model, in + names.output_norm, width)};
  }
}

std::string HuggingFaceName(const Key& key) {
  if (!key.layer.starts_with(kTransformerLayers)) return "";
  return key.layer.substr(kTransformerLayers.size()) + "." + key.name;
}

}  // namespace peertrain::trainer
