#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "peertrain/random.h"
#include "peertrain/tensor.h"

namespace peertrain {

// Names a parameter, such as {"dense", "W"}.
struct Key {
  std::string layer;
  std::string name;

  // "dense/W"
  std::string ToString() const { return layer + "/" + name; }
  bool operator==(const Key&) const = default;
};

// Fills `values`, the part of a tensor that starts at element `offset`. Each owner fills only its
// own parts, so a value must depend on nothing but `shape`, `random` and its position.
using Initializer =
    std::function<void(const Shape& shape, Random random, int64_t offset, std::span<float> values)>;

Initializer Constant(float value);
Initializer Uniform(float low, float high);
Initializer Normal(float mean, float deviation);
// Uniform within ±√(6 / (rows + cols)).
Initializer GlorotUniform();

struct ParamOptions {
  // For embedding tables: a batch names its rows ahead (Callbacks::name_rows), and only those
  // travel. The optimizer still steps every row.
  bool row_transport = false;
};

struct ParamSpec {
  Key key;
  Shape shape;
  Initializer initializer;
  ParamOptions options;

  int64_t size() const;
  // As in TensorView.
  int64_t rows() const { return shape.size() < 2 ? 1 : shape[0]; }
  int64_t cols() const { return size() / rows(); }

  // The initial values from element `offset` on, in a job with this seed.
  void Initialize(uint64_t seed, int64_t offset, std::span<float> values) const;
};

// A handle to a parameter: its place in Model::params().
struct Param {
  int index = -1;
};

// The list of what is trained. Every worker builds the same one; it holds no values.
class Model {
 public:
  // A repeated key or an impossible shape is reported by Worker::Join.
  Param Add(Key key, Shape shape, Initializer initializer, ParamOptions options = {});

  // Something else that all workers must agree on, such as a label set or a digest of the data.
  // The join is refused, with both values, when they differ.
  void SetFact(const std::string& name, std::string value) { facts_[name] = std::move(value); }

  const std::vector<ParamSpec>& params() const { return params_; }
  const std::map<std::string, std::string>& facts() const { return facts_; }

 private:
  std::vector<ParamSpec> params_;
  std::map<std::string, std::string> facts_;
};

}  // namespace peertrain
