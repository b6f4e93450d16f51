#include "components/spacy_layout.h"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <string>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "nn/transformer_params.h"

namespace peertrain::trainer {
namespace {

// For each of spaCy's axes, which of ours it is.
std::vector<int> SpacyAxes(const ParamSpec& param) {
  const std::string key = param.key.ToString();
  const bool linear = key == "ner.reduce/W" || key == "ner.upper/W" || key.ends_with(".output/W");
  if (linear || key == "ner.lower/b") return {1, 0};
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

// The head whose bag of words has this table, or null.
const HeadSpec* OwnerOfBow(const ModelSpec& spec, const ParamSpec& param) {
  for (const HeadSpec& head : spec.heads) {
    if (param.key == Key{head.name() + ".bow", "W"}) return &head;
  }
  return nullptr;
}

// Calls visit(our offset, spaCy's) for each of our elements.
template <typename Visit>
void PairElements(const ParamSpec& param, const HeadSpec* bow_head, const Visit& visit) {
  if (bow_head == nullptr || bow_head->textcat.bow.overlaps()) {
    int64_t next = 0;
    ForEachElement(param.shape, SpacyAxes(param), 0, [&](int64_t at) { visit(at, next++); });
    return;
  }
  const BowSpec& bow = bow_head->textcat.bow;
  for (int64_t label = 0; label < bow_head->labels; ++label) {
    for (int64_t row = 0; row < std::ssize(bow.slots); ++row) {
      visit(row * bow_head->labels + label, label * bow.length + bow.slots[row]);
    }
  }
}

Shape ShapeInSpacy(const ParamSpec& param, const HeadSpec* bow_head) {
  if (bow_head == nullptr) return SpacyShape(param);
  return {int64_t{bow_head->labels} * bow_head->textcat.bow.length};
}

int64_t CountOf(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

absl::StatusOr<std::vector<float>> FromSpacyLayout(const ModelSpec& spec, const ParamSpec& param,
                                                   const SpacyTensors& tensors) {
  const std::string key = param.key.ToString();
  const auto found = tensors.find(key);
  if (found == tensors.end()) return BadInput("the weights have no tensor ", key);
  const SpacyTensor& tensor = found->second;
  const HeadSpec* bow_head = OwnerOfBow(spec, param);
  const Shape shape = ShapeInSpacy(param, bow_head);
  if (tensor.shape != shape || std::ssize(tensor.values) != CountOf(shape)) {
    return BadInput("tensor ", key, " has shape [", absl::StrJoin(tensor.shape, ", "), "] and ",
                    tensor.values.size(), " values, but the config and labels call for [",
                    absl::StrJoin(shape, ", "), "]");
  }
  std::vector<float> values(param.size());
  PairElements(param, bow_head,
               [&](int64_t ours, int64_t theirs) { values[ours] = tensor.values[theirs]; });
  return values;
}

}  // namespace

SpacyTensors ToSpacy(const ModelSpec& spec, const Model& model, ParamValues& values) {
  SpacyTensors tensors;
  for (int index = 0; index < std::ssize(model.params()); ++index) {
    const ParamSpec& param = model.params()[index];
    if (!HuggingFaceName(param.key).empty()) continue;
    const HeadSpec* bow_head = OwnerOfBow(spec, param);
    SpacyTensor& tensor = tensors[param.key.ToString()];
    tensor.shape = ShapeInSpacy(param, bow_head);
    tensor.values.resize(CountOf(tensor.shape));
    const float* from = values.Values({index});
    PairElements(param, bow_head,
                 [&](int64_t ours, int64_t theirs) { tensor.values[theirs] = from[ours]; });
  }
  return tensors;
}

absl::StatusOr<LoadedWeights> FromSpacy(const ModelSpec& spec, const Model& model,
                                        const SpacyTensors& tensors) {
  LoadedWeights weights;
  for (const ParamSpec& param : model.params()) {
    std::vector<float>& values = weights.tensors.emplace_back();
    if (HuggingFaceName(param.key).empty()) {
      ASSIGN_OR_RETURN(values, FromSpacyLayout(spec, param, tensors));
    } else {
      values.resize(param.size());
      param.Initialize(/*seed=*/0, /*offset=*/0, values);
    }
  }
  return weights;
}

absl::StatusOr<Model> StartingFrom(const ModelSpec& spec, const Model& model,
                                   const SpacyTensors& tensors) {
  Model started;
  for (const ParamSpec& param : model.params()) {
    if (!tensors.contains(param.key.ToString())) {
      started.Add(param.key, param.shape, param.initializer, param.options);
      continue;
    }
    ASSIGN_OR_RETURN(const std::vector<float> values, FromSpacyLayout(spec, param, tensors));
    started.Add(param.key, param.shape, values, param.options);
  }
  return started;
}

void KeepSlots(std::vector<bool> used, const SpacyTensors& tensors, HeadSpec& head) {
  BowSpec& bow = head.textcat.bow;
  used.resize(bow.length);
  if (const auto found = tensors.find(head.name() + ".bow/W"); found != tensors.end()) {
    const std::vector<float>& weights = found->second.values;
    for (size_t i = 0; i < weights.size(); ++i) {
      if (weights[i] != 0) used[i & (bow.length - 1)] = true;
    }
  }
  bow.slots.clear();
  for (uint32_t slot = 0; slot < bow.length; ++slot) {
    if (used[slot]) bow.slots.push_back(slot);
  }
}

}  // namespace peertrain::trainer
