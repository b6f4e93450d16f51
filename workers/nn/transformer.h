#pragma once

#include <optional>
#include <vector>

#include "nn/buffer.h"
#include "nn/params.h"
#include "nn/transformer_params.h"

namespace peertrain::trainer {

// What a transformer's memory follows.
struct TransformerBudget {
  // The most word pieces in one call.
  int64_t rows = 1024;
  // The last so many layers keep their activations for Backward, which computes those of the others
  // again. It changes no result. At least one does, and all by default.
  int kept_layers = INT32_MAX;
};

// Sequences of word pieces that lie end to end, with a row for each piece.
struct PackedSequences {
  // One index in each row.
  Lookups words;
  Lookups positions;
  // As in Attention.
  const int32_t* starts = nullptr;
  int64_t count = 0;
  int64_t longest = 0;
};

// BERT, RoBERTa or DistilBERT, without the pooler. Every piece has the first token type.
class Transformer {
 public:
  Transformer(Device& device, Model& model, const TransformerShape& shape,
              ParamOptions word_options, TransformerBudget budget);

  // The device's memory for each of the budget's rows, in training or else in Predict alone.
  static int64_t BytesPerRow(const TransformerShape& shape, int kept_layers, bool trains);

  Param word_table() const { return params_.words; }

  // The last hidden states, until the next call. `input` must hold still until Backward.
  ConstMatrix Forward(ParamValues& params, const PackedSequences& input, Random random);
  // Where the gradient of Forward's result must be written before Backward.
  Matrix OutputGradient() { return Take(gradient_, shape_.width); }
  // Without `push`, more will be added to the gradients.
  void Backward(ParamGradients& params, bool push);

  // Forward with no dropout, keeping nothing.
  ConstMatrix Predict(ParamValues& params, const PackedSequences& input);

 private:
  // A layer's activations, in the order in which they are made.
  struct Trace {
    Attention attention;
    Matrix qkv;
    Matrix attended;
    SumNorm attention_norm;
    Matrix middle;
    Matrix widened;
    SumNorm output_norm;
  };

  ConstMatrix Run(ParamValues& params);
  SumNorm EmbeddingNorm(ParamValues& params);
  void Embed(ParamValues& params, Matrix y);
  void EmbedBackward(ParamGradients& params);
  Trace TraceOf(ParamValues& params, int layer);
  void LayerForward(ParamValues& params, int layer, ConstMatrix x, Matrix y);
  void LayerBackward(ParamGradients& params, int layer, ConstMatrix x);

  // y = x Wᵀ
  void Project(ParamValues& params, Param weight, ConstMatrix x, Write write, Matrix y);
  void ProjectBackward(ParamGradients& params, Param weight, ConstMatrix x, ConstMatrix dy,
                       Write write, Matrix dx);
  // None outside training.
  Dropout Mask(float rate, int layer, const char* place) const;
  // The input's rows. The memory is taken for the budget's, so that it never grows.
  Matrix Take(Buffer<float>& buffer, int64_t cols);
  // A layer's input, or the last one's output.
  Matrix State(int layer) { return Take(states_[random_ ? layer : 0], shape_.width); }

  Device& device_;
  TransformerShape shape_;
  TransformerParams params_;
  int64_t most_rows_;
  int first_kept_;

  PackedSequences input_;
  // Set in training.
  std::optional<Random> random_;
  std::vector<Buffer<float>> states_;
  // One for each kept layer. The others use the first.
  std::vector<Buffer<float>> traces_;
  Buffer<float> embedded_{device_};
  Buffer<float> embedded_scales_{device_};
  Buffer<float> wide_{device_};
  // That of the residual stream, and that of what was added to it.
  Buffer<float> gradient_{device_};
  Buffer<float> d_branch_{device_};
};

}  // namespace peertrain::trainer
