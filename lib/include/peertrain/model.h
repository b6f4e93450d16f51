#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "peertrain/export.h"
#include "peertrain/random.h"
#include "peertrain/tensor.h"

namespace peertrain {

// Names a parameter, such as {"dense", "W"}.
struct Key {
  std::string layer;
  std::string name;

  // "dense/W", or the name alone where there is no layer.
  std::string ToString() const { return layer.empty() ? name : layer + "/" + name; }
  bool operator==(const Key&) const = default;
};

// Fills `values`, the part of a tensor that starts at element `offset`. Each owner fills only its
// own parts, so a value must depend on nothing but `shape`, `random` and its position.
using Initializer =
    std::function<void(const Shape& shape, Random random, int64_t offset, std::span<float> values)>;

PEERTRAIN_EXPORT Initializer Constant(float value);
PEERTRAIN_EXPORT Initializer Uniform(float low, float high);
PEERTRAIN_EXPORT Initializer Normal(float mean, float deviation);
// Uniform within ±√(6 / (rows + cols)).
PEERTRAIN_EXPORT Initializer GlorotUniform();

struct ParamOptions {
  // For embedding tables: a batch names its rows ahead, and only those travel. Every worker still
  // has room for the whole table, and the optimizer still steps every row.
  bool row_transport = false;
  // For tables larger than one worker: rows lie only at their owners, a batch sees just those that
  // it named, and the optimizer, with its l2 and weight decay, touches no others.
  bool sparse = false;
  // Keeps its values, and has no optimizer state. It never travels, unless it is sparse.
  bool frozen = false;
};

struct PEERTRAIN_EXPORT ParamSpec {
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

// The list of what is trained. Every worker builds the same one.
class PEERTRAIN_EXPORT Model {
 public:
  // A repeated key, an impossible shape or values of another size are reported by Worker::Join.
  Param Add(Key key, Shape shape, Initializer initializer, ParamOptions options = {});
  // Starts from a copy of `values`. If they differ between workers, set
  // JobOptions::initialize_on_rank_zero.
  Param Add(Key key, Shape shape, std::span<const float> values, ParamOptions options = {});

  std::optional<Param> Find(const Key& key) const;

  // Something else that all workers must agree on, such as a label set or a digest of the data.
  // The join is refused, with both values, when they differ. These names are the library's, and are
  // refused: "the optimizer", and any that begins with "parameter ",
  // "the job's ", "the device's " or "the threads ".
  void SetFact(const std::string& name, std::string value) { facts_[name] = std::move(value); }

  const std::vector<ParamSpec>& params() const { return params_; }
  const std::map<std::string, std::string>& facts() const { return facts_; }

 private:
  std::vector<ParamSpec> params_;
  std::map<std::string, std::string> facts_;
};

}  // namespace peertrain
