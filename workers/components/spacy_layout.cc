#include "components/spacy_layout.h"

#include <iterator>
#include <numeric>
#include <string>

#include "absl/strings/str_join.h"
#include "base/status.h"

namespace peertrain::trainer {
namespace {

// For each of spaCy's axes, which of ours it is.
std::vector<int> SpacyAxes(const ParamSpec& param) {
  const std::string key = param.key.ToString();
  if (key == "ner.reduce/W" || key == "ner.upper/W" || key == "ner.lower/b") return {1, 0};
  if (key == "ner.lower/W") return {0, 3, 2, 1};
  if (key == "ner.lower/pad") return {0, 2, 1};
  std::vector<int> same(param.shape.size());
  std::iota(same.begin(), same.end(), 0);
  return same;
}

Shape SpacyShape(const ParamSpec& param) {
  Shape shape;
  if (param.key.ToString() == "ner.lower/pad") shape.push_back(1);
  for (const int axis : SpacyAxes(param)) shape.push_back(param.shape[axis]);
  return shape;
}

// Calls visit(our offset) for each element, in spaCy's order.
template <typename Visit>
void ForEachElement(const Shape& shape, std::span<const int> axes, int64_t offset,
                    const Visit& visit) {
  int64_t stride = 1;
  for (size_t axis = axes[0] + 1; axis < shape.size(); ++axis) stride *= shape[axis];
  for (int64_t i = 0; i < shape[axes[0]]; ++i) {
    if (axes.size() == 1) {
      visit(offset + i * stride);
    } else {
      ForEachElement(shape, axes.subspan(1), offset + i * stride, visit);
    }
  }
}

SpacyTensor ToSpacyLayout(const ParamSpec& param, const float* values) {
  SpacyTensor tensor{SpacyShape(param), std::vector<float>(param.size())};
  float* next = tensor.values.data();
  ForEachElement(param.shape, SpacyAxes(param), 0, [&](int64_t at) { *next++ = values[at]; });
  return tensor;
}

absl::StatusOr<std::vector<float>> FromSpacyLayout(const ParamSpec& param,
                                                   const SpacyTensors& tensors) {
  const std::string key = param.key.ToString();
  const auto found = tensors.find(key);
  if (found == tensors.end()) return BadInput("the weights have no tensor ", key);
  const SpacyTensor& tensor = found->second;
  const Shape shape = SpacyShape(param);
  if (tensor.shape != shape || std::ssize(tensor.values) != param.size()) {
    return BadInput("tensor ", key, " has shape [", absl::StrJoin(tensor.shape, ", "), "] and ",
                    tensor.values.size(), " values, but the config and labels call for [",
                    absl::StrJoin(shape, ", "), "]");
  }
  std::vector<float> values(param.size());
  const float* next = tensor.values.data();
  ForEachElement(param.shape, SpacyAxes(param), 0, [&](int64_t at) { values[at] = *next++; });
  return values;
}

}  // namespace

SpacyTensors ToSpacy(const Model& model, ParamValues& values) {
  SpacyTensors tensors;
  int index = 0;
  for (const ParamSpec& param : model.params()) {
    tensors[param.key.ToString()] = ToSpacyLayout(param, values.Values({index++}));
  }
  return tensors;
}

absl::StatusOr<LoadedWeights> FromSpacy(const Model& model, const SpacyTensors& tensors) {
  LoadedWeights weights;
  for (const ParamSpec& param : model.params()) {
    ASSIGN_OR_RETURN(weights.tensors.emplace_back(), FromSpacyLayout(param, tensors));
  }
  return weights;
}

}  // namespace peertrain::trainer
