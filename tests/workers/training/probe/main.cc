// Usage: transformer_probe MODEL FOLDER
// Runs a transformer without dropout on the sequences in FOLDER/ids (a line of numbers for each),
// with the floats in FOLDER/d_hidden as the output's gradient. Writes FOLDER/hidden and
// FOLDER/gradients.safetensors.

#include <cstring>
#include <iostream>
#include <sstream>

#include "base/status.h"
#include "huggingface/model_config.h"
#include "nn/cpu/cpu_device.h"
#include "nn/transformer.h"
#include "training/transformer_weights.h"

namespace peertrain::trainer {
namespace {

class HostParams : public ParamGradients {
 public:
  explicit HostParams(const Model& model) {
    for (const ParamSpec& param : model.params()) {
      param.Initialize(0, 0, values.emplace_back(param.size()));
      gradients.emplace_back(param.size());
    }
  }
  const float* Values(Param param) override { return values[param.index].data(); }
  float* Gradient(Param param) override { return gradients[param.index].data(); }
  void Push(Param) override {}

  std::vector<std::vector<float>> values;
  std::vector<std::vector<float>> gradients;
};

absl::Status Probe(const std::string& name, const std::string& folder) {
  ASSIGN_OR_RETURN(HubModel hub, FindHubModel(name));
  TransformerSpec spec;
  RETURN_IF_ERROR(Configure(hub, spec));
  spec.shape.hidden_dropout = spec.shape.attention_dropout = 0;
  Pipeline pipeline{.transformer = std::make_shared<HubModel>(std::move(hub))};
  pipeline.layout.spec.encoders = {{.transformer = spec}};
  ASSIGN_OR_RETURN(const TransformerWeights weights, TransformerWeights::Open(pipeline));

  ASSIGN_OR_RETURN(const std::string text, ReadFile(folder + "/ids"));
  std::vector<int32_t> ids, positions, starts = {0};
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line); starts.push_back(ids.size())) {
    std::istringstream numbers(line);
    for (int32_t id = 0; numbers >> id; ids.push_back(id)) {
      positions.push_back(spec.shape.first_position() + ids.size() - starts.back());
    }
  }
  const int64_t rows = std::ssize(ids);
  CpuDevice device(TunedKernels(), 1);
  Model model;
  Transformer transformer(device, model, spec.shape, {}, {.rows = rows, .kept_layers = 3});
  HostParams params(weights.Starting(model));
  const ConstMatrix hidden = transformer.Forward(params,
                                                 {.words = {{ids.data(), rows, 1}},
                                                  .positions = {{positions.data(), rows, 1}},
                                                  .starts = starts.data(),
                                                  .count = std::ssize(starts) - 1,
                                                  .longest = spec.most_pieces},
                                                 Random(0));
  const size_t bytes = rows * hidden.cols * sizeof(float);
  RETURN_IF_ERROR(
      WriteFileAtomically(folder + "/hidden", {reinterpret_cast<const char*>(hidden.data), bytes}));

  ASSIGN_OR_RETURN(const std::string d_hidden, ReadFile(folder + "/d_hidden"));
  if (d_hidden.size() != bytes) return BadInput("d_hidden is not of the hidden states' size");
  std::memcpy(transformer.OutputGradient().data, d_hidden.data(), bytes);
  transformer.Backward(params, /*push=*/false);
  params.values = std::move(params.gradients);
  ASSIGN_OR_RETURN(const auto file, AtomicFile::Create(folder + "/gradients.safetensors"));
  for (const std::string_view part : weights.AsFile(model, params)) {
    RETURN_IF_ERROR(file->Append(part));
  }
  return file->Commit();
}

}  // namespace
}  // namespace peertrain::trainer

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const absl::Status status = peertrain::trainer::Probe(argv[1], argv[2]);
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
