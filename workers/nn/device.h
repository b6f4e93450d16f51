#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "nn/dropout.h"
#include "nn/matrix.h"
#include "nn/transformer_types.h"
#include "nn/transitions.h"

namespace peertrain::trainer {

enum class Product {
  kAB,   // c = a b
  kABt,  // c = a bᵀ
  kAtB,  // c = aᵀ b
};

enum class Write { kOverwrite, kAdd };

// A maxout layer's parameters, or their gradients.
template <typename T>
struct MaxoutTensors {
  MatrixView<T> weights;  // [units × pieces, inputs], a unit's pieces together
  T* bias = nullptr;      // [units × pieces]
  int pieces = 1;

  MaxoutTensors Units(int64_t first, int64_t count) const {
    return {weights.Rows(first * pieces, count * pieces), bias + first * pieces, pieces};
  }
};

template <typename T>
struct NormTensors {
  T* gain = nullptr;
  T* shift = nullptr;
};

inline constexpr float kNormEpsilon = 1e-8f;

// A maxout layer and the layer norm that follows it.
template <typename T>
struct BlockTensors {
  MaxoutTensors<T> maxout;
  NormTensors<T> norm;
};

// What a block's forward pass leaves for its backward pass.
struct BlockTrace {
  Indices winners;          // [rows, units]: the first of the largest pieces
  Matrix normalized;        // [rows, units]: their values, with mean 0 and variance 1 in each row
  float* scales = nullptr;  // [rows]: the factor that gave that variance
};

// The rows of a table that each row of a matrix is the sum of.
struct Lookups {
  // Negative ones are left out.
  ConstIndices indices;
  // Their places, row by row, sorted by index and then by place. Only a GPU's backward pass reads
  // it.
  const int32_t* order = nullptr;
};

// The entity recognizer's hidden layer, with one state for each row. Columns of [pieces × units]
// hold one whole piece after another.
struct StateLayer {
  ConstMatrix tokens;        // [rows, units]
  ConstMatrix own;           // [rows, pieces × units]: the bias and the share of the row's token
  ConstMatrix closed;        // [2, pieces × units]: both are added when no entity is open
  ConstMatrix open_weights;  // [2 × units, pieces × units]: for its first token and the last one
  Dropout dropout;
  Matrix hidden;    // [rows, units]
  Indices winners;  // [rows, units]: the piece that was largest
};

struct StateGradients {
  Matrix tokens;
  Matrix own;
  Matrix closed;
  Matrix open_weights;
};

struct Transitions {
  std::span<const Tag> classes;
  const Token* tokens = nullptr;  // [rows]
  Step* steps = nullptr;          // [rows]
  Matrix scores;                  // [rows, classes]
};

// What each state's scores are trained on. By default it is spaCy's: −log P(a cheapest class).
struct Objective {
  // The share that goes instead to the mean of −log P(class) over all classes.
  float smoothing = 0;
  // Taken off the cheapest classes' scores first, in a closed state where a gold entity begins.
  float entity_margin = 0;
};

// Of each row, or of each value.
enum class Activation { kSoftmax, kLogistic };

enum class Distance {
  // The loss is |y − target|², and the gradient y − target. After an Activation that is also the
  // gradient of the cross-entropy by the activation's input.
  kSquared,
  // The loss is 1 − cos(y, target), with kCosineOffset added to each value of both.
  kCosine,
};

inline constexpr float kCosineOffset = 1e-8f;
// spaCy clips what it gives exp() in attention and in the logistic function.
inline constexpr float kLargestExponent = 20;

constexpr float ClipExponent(float x) {
  return x > kLargestExponent ? kLargestExponent : x < -kLargestExponent ? -kLargestExponent : x;
}

// Groups of rows, each of which becomes one row.
struct Pooling {
  // [groups, 2]: the first row and the end, ascending and apart. A group may be empty.
  ConstIndices ranges;
  // [rows]: a row weighs exp(ClipExponent(logit)), or 1 if this is null.
  const float* logits = nullptr;
  // [groups]: each group's weight, by which its sum is divided unless it is 0. Null for plain sums.
  float* totals = nullptr;
};

// Memory and kernels: all that layers need of a CPU or a GPU.
//
// Every pointer, span and view is of the device's memory, except where a name says "host". Calls
// take effect in order, and only Download need wait for them. A result depends on nothing but the
// arguments' shapes and values, so sums have a fixed order. Any number of rows may be 0.
class Device {
 public:
  virtual ~Device() = default;

  // A GPU needs Lookups::order, and is faster when calls repeat with the same shapes and pointers.
  virtual bool is_gpu() const = 0;
  // Kernels may be held back until this, Upload, Download or Free.
  virtual void Submit() = 0;

  // Aligned to 64 bytes, and not cleared.
  virtual void* Allocate(size_t bytes) = 0;
  virtual void Free(void* memory) = 0;
  virtual void Upload(const void* host, size_t bytes, void* to) = 0;
  virtual void Download(const void* from, size_t bytes, void* host) = 0;

  virtual void Zero(Matrix y) = 0;
  // Sets every row of y to `row`.
  virtual void FillRows(const float* row, Matrix y) = 0;
  virtual void AddColumnSums(ConstMatrix x, float* sums) = 0;

  // No operand's rows may overlap.
  virtual void Multiply(Product product, ConstMatrix a, ConstMatrix b, Write write, Matrix c) = 0;

  // y[i] = dropout(Σ_j table[indices[i, j]]), leaving out negative indices.
  virtual void Gather(ConstMatrix table, ConstIndices indices, Dropout dropout, Matrix y) = 0;
  // Adds to the indexed rows of d_table, and touches no others.
  virtual void GatherBackward(ConstMatrix dy, Lookups lookups, Dropout dropout, Matrix d_table) = 0;

  // y[i] = residual[i] + dropout(gain · normalize(m[i]) + shift), where
  // m[i, u] = max_p (weights[u, p] · x[i] + bias[u, p]).
  // The rows of x may overlap. `residual` may have no data. y may be the memory of either.
  virtual void MaxoutBlock(BlockTensors<const float> block, ConstMatrix x, ConstMatrix residual,
                           Dropout dropout, const BlockTrace& trace, Matrix y) = 0;
  // Adds to d_block and to dx, whose rows overlap as those of x do, and which may be the memory of
  // dy. The residual's gradient is dy itself, and is left to the caller.
  virtual void MaxoutBlockBackward(BlockTensors<const float> block, ConstMatrix x, Dropout dropout,
                                   const BlockTrace& trace, ConstMatrix dy,
                                   BlockTensors<float> d_block, Matrix dx) = 0;

  // Writes every row's hidden vector and winners as if no entity were open there.
  virtual void CloseStates(const StateLayer& layer) = 0;
  // Takes the best valid class at each row of each walk, and writes all steps. `scores` come in as
  // those of closed states; where an entity is open, they and the layer's outputs are redone, with
  // scores = hidden · upper + upper_bias. Walks must not share rows.
  virtual void RunWalks(std::span<const Walk> walks, const StateLayer& layer, ConstMatrix upper,
                        const float* upper_bias, const Transitions& transitions) = 0;
  // With target = softmax(the cheapest valid classes' scores), writes to `loss` the sum over
  // visited rows of |softmax(scores) − target|², or to NaN if one of their scores is not finite.
  // Replaces scores by the gradient of `objective`, or by 0 where no walk came.
  virtual void TransitionLoss(const Transitions& transitions, Objective objective, Write write,
                              double* loss) = 0;
  // Overwrites gradients.own, which may be the memory of layer.own, and adds to the others.
  virtual void StatesBackward(const StateLayer& layer, const Step* steps, ConstMatrix d_hidden,
                              const StateGradients& gradients) = 0;

  // These two work in place.
  virtual void Activate(Activation activation, Matrix x) = 0;
  virtual void ActivateBackward(Activation activation, ConstMatrix y, Matrix gradient) = 0;
  // The first of each row's largest scores. NaN counts as the lowest.
  virtual void BestClasses(ConstMatrix scores, int32_t* best) = 0;
  // Replaces scores by softmax(scores) − target, and writes the sum of its squares to `loss`. The
  // target gives `smoothing` evenly to the wrong classes. A row of a negative class gets zeros.
  virtual void ClassLoss(const int32_t* classes, float smoothing, Matrix scores, Write write,
                         double* loss) = 0;
  // Replaces y by the gradient, and writes the sum of the losses. A target that is NaN is unknown:
  // it gives a gradient of 0, with kCosine in the whole row that it begins.
  virtual void TargetLoss(Distance distance, ConstMatrix targets, Matrix y, Write write,
                          double* loss) = 0;

  // y[group] = the weighted sum or mean of its rows of x. Writes pooling.totals.
  virtual void Pool(const Pooling& pooling, ConstMatrix x, Write write, Matrix y) = 0;
  // Adds to dx. With logits, which need totals, it reads Pool's x and y and overwrites d_logits.
  virtual void PoolBackward(const Pooling& pooling, ConstMatrix x, ConstMatrix y, ConstMatrix dy,
                            Matrix dx, float* d_logits) = 0;

  // Multiply for large operands, which are rounded to the device's precision.
  virtual void MultiplyRounded(Product product, ConstMatrix a, ConstMatrix b, Write write,
                               Matrix c) = 0;
  // y = a x
  virtual void MultiplySparse(SparseRows a, ConstMatrix x, Write write, Matrix y) = 0;
  // y = factor · x
  virtual void Scale(float factor, ConstMatrix x, Write write, Matrix y) = 0;

  // y may be the memory of `residual`.
  virtual void NormalizeSum(const SumNorm& norm, ConstMatrix residual, Matrix y) = 0;
  // Replaces `gradient`, that of y, by that of the residual. Overwrites dx, and adds to d_tensors.
  virtual void NormalizeSumBackward(const SumNorm& norm, Matrix gradient,
                                    SumNormTensors<float> d_tensors, Matrix dx) = 0;

  // y = z Φ(z), where z = x + bias and Φ is the normal distribution function. y may be x.
  virtual void Gelu(const float* bias, ConstMatrix x, Matrix y) = 0;
  // Replaces `gradient`, that of y, by that of x, and adds to d_bias. Also replaces x by y, which
  // thus need not be kept.
  virtual void GeluBackward(const float* bias, Matrix x, Matrix gradient, float* d_bias) = 0;

  // Writes y, of [rows, width], and log_sums. Neither pass holds a sequence's whole matrix of
  // weights.
  virtual void Attend(const Attention& attention, Matrix y) = 0;
  // Takes Attend's y, and overwrites d_qkv.
  virtual void AttendBackward(const Attention& attention, ConstMatrix y, ConstMatrix dy,
                              Matrix d_qkv) = 0;
};

}  // namespace peertrain::trainer
