#include "nn/vector_projection.h"

#include <numeric>

namespace peertrain::trainer {

VectorProjection::VectorProjection(Device& device, Model& model, const std::string& name,
                                   int inputs, int outputs)
    : device_(device),
      inputs_(inputs),
      outputs_(outputs),
      weights_(model.Add({name, "W"}, {outputs, inputs}, GlorotUniform())) {}

void VectorProjection::Upload(const std::vector<float>& vectors) {
  host_rows_.resize(vectors_.Upload(vectors, inputs_).rows);
  std::iota(host_rows_.begin(), host_rows_.end(), 0);
  rows_.Upload(host_rows_);
}

void VectorProjection::Forward(ParamValues& params, Dropout dropout, Matrix y) {
  dropout_ = dropout;
  const Matrix projected = before_dropout_.Resize(y.rows, outputs_);
  device_.Multiply(Product::kABt, vectors_.view(), {params.Values(weights_), outputs_, inputs_},
                   Write::kOverwrite, projected);
  device_.Gather(projected, rows_.view(), dropout, y);
}

void VectorProjection::Backward(ParamGradients& params, ConstMatrix dy) {
  const Matrix d_projected = before_dropout_.view();
  device_.Gather(dy, rows_.view(), dropout_, d_projected);
  device_.Multiply(Product::kAtB, d_projected, vectors_.view(), Write::kAdd,
                   {params.Gradient(weights_), outputs_, inputs_});
  params.Push(weights_);
}

}  // namespace peertrain::trainer
