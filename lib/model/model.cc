#include "peertrain/model.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>
#include <utility>

#include "model/given_values.h"

namespace peertrain {

Initializer Constant(float value) {
  return [value](const Shape&, Random, int64_t, std::span<float> values) {
    std::fill(values.begin(), values.end(), value);
  };
}

Initializer Uniform(float low, float high) {
  return [low, high](const Shape&, Random random, int64_t offset, std::span<float> values) {
    for (float& value : values) value = low + (high - low) * random.Uniform(offset++);
  };
}

Initializer Normal(float mean, float deviation) {
  return [mean, deviation](const Shape&, Random random, int64_t offset, std::span<float> values) {
    for (float& value : values) value = mean + deviation * random.Normal(offset++);
  };
}

Initializer GlorotUniform() {
  return [](const Shape& shape, Random random, int64_t offset, std::span<float> values) {
    const ParamSpec spec{.shape = shape};
    const float limit = std::sqrt(6.0f / static_cast<float>(spec.rows() + spec.cols()));
    Uniform(-limit, limit)(shape, random, offset, values);
  };
}

int64_t ParamSpec::size() const {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

void ParamSpec::Initialize(uint64_t seed, int64_t offset, std::span<float> values) const {
  initializer(shape, Random(seed).Fork(key.layer).Fork(key.name), offset, values);
}

Param Model::Add(Key key, Shape shape, Initializer initializer, ParamOptions options) {
  params_.push_back({std::move(key), std::move(shape), std::move(initializer), options});
  return {static_cast<int>(params_.size()) - 1};
}

Param Model::Add(Key key, Shape shape, std::span<const float> values, ParamOptions options) {
  const GivenValues given{std::make_shared<const std::vector<float>>(values.begin(), values.end())};
  return Add(std::move(key), std::move(shape), Initializer(given), options);
}

std::optional<Param> Model::Find(const Key& key) const {
  for (int index = 0; index < params_.size(); ++index) {
    if (params_[index].key == key) return Param{index};
  }
  return std::nullopt;
}

}  // namespace peertrain
