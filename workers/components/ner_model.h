#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "nn/params.h"
#include "peertrain/model.h"
#include "peertrain/random.h"
#include "schema/doc.h"
#include "schema/model_spec.h"

namespace peertrain::trainer {

using DocRefs = std::span<const Doc* const>;

struct NerOptions {
  int threads = 1;
  // Declares the embedding tables with ParamOptions::row_transport.
  bool row_transport = false;
  // The plain kernels that the tuned ones are tested against.
  bool reference_kernels = false;
};

// The rows of one embedding table, each once, in no particular order.
struct TableRows {
  Param table;
  std::vector<uint32_t> rows;
};

// Parameter values held in host memory, for a model that only predicts.
class LoadedWeights : public ParamValues {
 public:
  const float* Values(Param param) override { return tensors[param.index].data(); }

  // By Param::index.
  std::vector<std::vector<float>> tensors;
};

// A tok2vec and the entity recognizer that listens to it. It holds working memory but no weights.
// A result depends only on the call's arguments and the options, bit for bit. Not thread-safe.
class NerModel {
 public:
  // Adds the parameters to `model`. Sizes must be positive, though depth, window_size and
  // oracle_cut_size may be 0. `classes` are in spaCy's order, with kNoLabel for "U-" and O, and
  // must include O. `words` must outlive this, and may grow between calls.
  NerModel(const ModelSpec& spec, const std::vector<Tag>& classes, const WordTable& words,
           Model& model, const NerOptions& options = {});
  ~NerModel();

  // The rows that Train or Predict reads and writes for these docs, by table. Valid until the
  // next call of TouchedRows.
  const std::vector<TableRows>& TouchedRows(DocRefs docs);

  // Forward and backward. Adds the gradient, summed over tokens, and pushes every parameter, even
  // with no docs. Returns the loss as spaCy reports it, which is not finite if a score is not.
  // `random` keys dropout: give each batch and micro-batch its own. Requires 0 <= dropout < 1.
  double Train(DocRefs docs, float dropout, Random random, ParamGradients& params);

  // Each doc's entities, in order. Working memory does not grow with the docs' number or length.
  std::vector<std::vector<Entity>> Predict(DocRefs docs, ParamValues& params);

  // Reads all rows of the tables.
  SpacyTensors ToSpacy(ParamValues& params) const;
  // InvalidArgument names a tensor that is missing or has the wrong shape.
  absl::StatusOr<LoadedWeights> FromSpacy(const SpacyTensors& tensors) const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace peertrain::trainer
