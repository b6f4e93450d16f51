#include "nn/transformer.h"

#include <algorithm>
#include <utility>

#include "base/check.h"

namespace peertrain::trainer {
namespace {

constexpr int kEmbeddings = -1;

int64_t TraceCols(const TransformerShape& shape) {
  return int64_t{7} * shape.width + shape.inner_width + shape.heads + 2;
}

// It takes the inner activations, their gradient, or that of queries, keys and values.
int64_t WideCols(const TransformerShape& shape) {
  return std::max(shape.inner_width, 3 * shape.width);
}

SumNormTensors<const float> ValuesOf(ParamValues& params, std::optional<Param> bias,
                                     WeightAndBias norm) {
  return {bias ? params.Values(*bias) : nullptr, params.Values(norm.weight),
          params.Values(norm.bias)};
}

SumNormTensors<float> GradientsOf(ParamGradients& params, std::optional<Param> bias,
                                  WeightAndBias norm) {
  return {bias ? params.Gradient(*bias) : nullptr, params.Gradient(norm.weight),
          params.Gradient(norm.bias)};
}

void PushEach(ParamGradients& params, std::initializer_list<WeightAndBias> layers) {
  for (const auto [weight, bias] : layers) {
    params.Push(weight);
    params.Push(bias);
  }
}

}  // namespace

Transformer::Transformer(Device& device, Model& model, const TransformerShape& shape,
                         ParamOptions word_options, TransformerBudget budget)
    : device_(device),
      shape_(shape),
      params_(model, shape, word_options),
      most_rows_(budget.rows),
      first_kept_(shape.depth - std::clamp(budget.kept_layers, 1, shape.depth)) {
  while (std::ssize(states_) <= shape.depth) states_.emplace_back(device);
  while (std::ssize(traces_) < shape.depth - first_kept_) traces_.emplace_back(device);
}

int64_t Transformer::BytesPerRow(const TransformerShape& shape, int kept_layers, bool trains) {
  const int64_t traces = trains ? std::clamp(kept_layers, 1, shape.depth) : 1;
  // The embeddings and a state; in training also every layer's input, and the two gradients.
  const int64_t narrow = trains ? shape.depth + 4 : 2;
  return sizeof(float) * (narrow * shape.width + traces * TraceCols(shape) + WideCols(shape) + 1);
}

Matrix Transformer::Take(Buffer<float>& buffer, int64_t cols) {
  return {buffer.Resize(most_rows_, cols).data, input_.words.indices.rows, cols};
}

Dropout Transformer::Mask(float rate, int layer, const char* place) const {
  return random_ ? Dropout::EachElement(rate, random_->Fork(layer + 1).Fork(place)) : Dropout{};
}

ConstMatrix Transformer::Forward(ParamValues& params, const PackedSequences& input, Random random) {
  input_ = input;
  random_ = random;
  return Run(params);
}

ConstMatrix Transformer::Predict(ParamValues& params, const PackedSequences& input) {
  input_ = input;
  random_.reset();
  return Run(params);
}

ConstMatrix Transformer::Run(ParamValues& params) {
  PEERTRAIN_CHECK(input_.words.indices.rows <= most_rows_);
  Embed(params, State(0));
  for (int layer = 0; layer < shape_.depth; ++layer) {
    LayerForward(params, layer, State(layer), State(layer + 1));
  }
  return State(shape_.depth);
}

void Transformer::Backward(ParamGradients& params, bool push) {
  for (int layer = shape_.depth - 1; layer >= 0; --layer) {
    if (layer < first_kept_) LayerForward(params, layer, State(layer), State(layer + 1));
    LayerBackward(params, layer, State(layer));
    if (!push) continue;
    const TransformerLayerParams& own = params_.layers[layer];
    PushEach(params,
             {own.output_norm, own.narrow, own.widen, own.attention_norm, own.attention_output,
              own.attention_inputs[0], own.attention_inputs[1], own.attention_inputs[2]});
  }
  EmbedBackward(params);
  if (!push) return;
  PushEach(params, {params_.embedding_norm});
  params.Push(params_.words);
  params.Push(params_.positions);
  if (params_.token_types) params.Push(*params_.token_types);
}

// The first token type's row is the same for all pieces, as a bias is.
SumNorm Transformer::EmbeddingNorm(ParamValues& params) {
  return {.tensors = ValuesOf(params, params_.token_types, params_.embedding_norm),
          .epsilon = shape_.epsilon,
          .after = Mask(shape_.hidden_dropout, kEmbeddings, "output"),
          .normalized = Take(embedded_, shape_.width),
          .scales = Take(embedded_scales_, 1).data};
}

void Transformer::Embed(ParamValues& params, Matrix y) {
  const SumNorm norm = EmbeddingNorm(params);
  device_.Gather({params.Values(params_.words), shape_.vocabulary, shape_.width},
                 input_.words.indices, {}, norm.normalized);
  device_.Gather({params.Values(params_.positions), shape_.positions, shape_.width},
                 input_.positions.indices, {}, y);
  device_.NormalizeSum(norm, y, y);
}

void Transformer::EmbedBackward(ParamGradients& params) {
  const Matrix d_positions = OutputGradient();
  const Matrix d_words = Take(d_branch_, shape_.width);
  device_.NormalizeSumBackward(EmbeddingNorm(params), d_positions,
                               GradientsOf(params, params_.token_types, params_.embedding_norm),
                               d_words);
  device_.GatherBackward(d_words, input_.words, {},
                         {params.Gradient(params_.words), shape_.vocabulary, shape_.width});
  device_.GatherBackward(d_positions, input_.positions, {},
                         {params.Gradient(params_.positions), shape_.positions, shape_.width});
}

void Transformer::Project(ParamValues& params, Param weight, ConstMatrix x, Write write, Matrix y) {
  device_.MultiplyRounded(Product::kABt, x, {params.Values(weight), y.cols, x.cols}, write, y);
}

void Transformer::ProjectBackward(ParamGradients& params, Param weight, ConstMatrix x,
                                  ConstMatrix dy, Write write, Matrix dx) {
  device_.MultiplyRounded(Product::kAtB, dy, x, Write::kAdd,
                          {params.Gradient(weight), dy.cols, x.cols});
  device_.MultiplyRounded(Product::kAB, dy, {params.Values(weight), dy.cols, x.cols}, write, dx);
}

Transformer::Trace Transformer::TraceOf(ParamValues& params, int layer) {
  const TransformerLayerParams& own = params_.layers[layer];
  const Matrix all =
      Take(traces_[random_ ? std::max(layer - first_kept_, 0) : 0], TraceCols(shape_));
  auto take = [this, &all, at = all.data](int64_t cols) mutable {
    return Matrix{std::exchange(at, at + most_rows_ * cols), all.rows, cols};
  };
  const int64_t width = shape_.width;
  Trace trace{.qkv = take(3 * width),
              .attended = take(width),
              .attention_norm = {.normalized = take(width)},
              .middle = take(width),
              .widened = take(shape_.inner_width),
              .output_norm = {.normalized = take(width)}};
  trace.attention = {.starts = input_.starts,
                     .sequences = input_.count,
                     .longest = input_.longest,
                     .heads = shape_.heads,
                     .qkv = trace.qkv,
                     .dropout = Mask(shape_.attention_dropout, layer, "weights"),
                     .log_sums = take(shape_.heads)};
  trace.attention_norm.tensors = ValuesOf(params, own.attention_output.bias, own.attention_norm);
  trace.output_norm.tensors = ValuesOf(params, own.narrow.bias, own.output_norm);
  if (shape_.kind != TransformerShape::Kind::kDistilBert) {
    trace.attention_norm.before = Mask(shape_.hidden_dropout, layer, "attention");
  }
  trace.output_norm.before = Mask(shape_.hidden_dropout, layer, "output");
  for (SumNorm* norm : {&trace.attention_norm, &trace.output_norm}) {
    norm->epsilon = shape_.epsilon;
    norm->scales = take(1).data;
  }
  return trace;
}

// middle = norm(x + attention(x));  y = norm(middle + narrow(gelu(widen(middle))))
// y may be the memory of x.
void Transformer::LayerForward(ParamValues& params, int layer, ConstMatrix x, Matrix y) {
  const TransformerLayerParams& own = params_.layers[layer];
  const Trace trace = TraceOf(params, layer);
  for (int64_t i = 0; i < 3; ++i) {
    const Matrix third = trace.qkv.Cols(i * shape_.width, shape_.width);
    device_.FillRows(params.Values(own.attention_inputs[i].bias), third);
    Project(params, own.attention_inputs[i].weight, x, Write::kAdd, third);
  }
  device_.Attend(trace.attention, trace.attended);
  Project(params, own.attention_output.weight, trace.attended, Write::kOverwrite,
          trace.attention_norm.normalized);
  device_.NormalizeSum(trace.attention_norm, x, trace.middle);

  const Matrix activated{Take(wide_, WideCols(shape_)).data, x.rows, shape_.inner_width};
  Project(params, own.widen.weight, trace.middle, Write::kOverwrite, trace.widened);
  device_.Gelu(params.Values(own.widen.bias), trace.widened, activated);
  Project(params, own.narrow.weight, activated, Write::kOverwrite, trace.output_norm.normalized);
  device_.NormalizeSum(trace.output_norm, trace.middle, y);
}

// Replaces the gradient of y by that of x, and uses up the trace.
void Transformer::LayerBackward(ParamGradients& params, int layer, ConstMatrix x) {
  const TransformerLayerParams& own = params_.layers[layer];
  const Trace trace = TraceOf(params, layer);
  const int64_t width = shape_.width;
  const Matrix gradient = OutputGradient();
  const Matrix d_branch = Take(d_branch_, width);
  float* wide = Take(wide_, WideCols(shape_)).data;

  device_.NormalizeSumBackward(trace.output_norm, gradient,
                               GradientsOf(params, own.narrow.bias, own.output_norm), d_branch);
  const Matrix d_widened{wide, x.rows, shape_.inner_width};
  device_.MultiplyRounded(Product::kAB, d_branch,
                          {params.Values(own.narrow.weight), width, shape_.inner_width},
                          Write::kOverwrite, d_widened);
  device_.GeluBackward(params.Values(own.widen.bias), trace.widened, d_widened,
                       params.Gradient(own.widen.bias));
  // Only now are the narrowing layer's inputs at hand again.
  device_.MultiplyRounded(Product::kAtB, d_branch, trace.widened, Write::kAdd,
                          {params.Gradient(own.narrow.weight), width, shape_.inner_width});
  ProjectBackward(params, own.widen.weight, trace.middle, d_widened, Write::kAdd, gradient);

  device_.NormalizeSumBackward(trace.attention_norm, gradient,
                               GradientsOf(params, own.attention_output.bias, own.attention_norm),
                               d_branch);
  const Matrix d_attended = trace.middle;
  ProjectBackward(params, own.attention_output.weight, trace.attended, d_branch, Write::kOverwrite,
                  d_attended);
  const Matrix d_qkv{wide, x.rows, 3 * width};
  device_.AttendBackward(trace.attention, trace.attended, d_attended, d_qkv);
  for (int64_t i = 0; i < 3; ++i) {
    const Matrix third = d_qkv.Cols(i * width, width);
    device_.AddColumnSums(third, params.Gradient(own.attention_inputs[i].bias));
    ProjectBackward(params, own.attention_inputs[i].weight, x, third, Write::kAdd, gradient);
  }
}

}  // namespace peertrain::trainer
