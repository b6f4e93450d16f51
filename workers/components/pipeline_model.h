#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "components/batch_layout.h"
#include "nn/device.h"
#include "nn/params.h"
#include "nn/transformer.h"
#include "peertrain/model.h"
#include "peertrain/random.h"
#include "schema/doc.h"
#include "schema/model_spec.h"

namespace peertrain::trainer {

using DocRefs = std::span<const Doc* const>;

struct ModelOptions {
  // Declares the embedding tables with ParamOptions::row_transport.
  bool row_transport = false;
  // Predict takes up to this many rows at a time. On a CPU they should stay in its threads' caches.
  int64_t slice_rows = kCachedSliceRows;
  TransformerBudget transformer;
  // If there are any, the NER's encoder trains with a WordDropout by these. They must outlive the
  // model.
  std::span<const int64_t> word_counts;

  static constexpr int64_t kCachedSliceRows = 572;
  // The spans at a slice's ends are computed twice, so a transformer's slices are long.
  static constexpr int64_t kTransformerSliceRows = 4096;
};

// A pipeline's encoders, and the heads that listen to them. It holds working memory but no weights.
// A result depends only on the call's arguments and the device, bit for bit. Not thread-safe.
class PipelineModel {
 public:
  // Adds the parameters to `model`. Sizes must be positive, though depth, window_size and
  // oracle_cut_size may be 0. `words` has spec.attrs(), and may grow between calls. It, `device`
  // and the static vectors must outlive this.
  PipelineModel(Device& device, const ModelSpec& spec, const WordTable& words, Model& model,
                const ModelOptions& options = {});
  ~PipelineModel();

  // The rows that a doc adds to a layout. A layout has margin() more.
  int64_t RowsOf(int64_t words) const { return words > 0 ? words + margin() : 0; }
  int margin() const;
  // What a doc takes of a pass: its words, or a transformer's word pieces if those are more.
  int64_t SizeOf(const Doc& doc);
  // The most that Train uploads for a layout of this many rows.
  int64_t UploadBytes(int64_t rows) const;

  // All the host's work for Train, which can be done while the device computes something else.
  // `random` keys dropout, walks and masks: give each batch and micro-batch its own.
  void LayOut(DocRefs docs, Random random, BatchLayout& layout);

  // Forward and backward, without waiting for the device. Adds the gradient, summed over tokens and
  // heads, and pushes every parameter that is not frozen, even with no docs. Requires dropout < 1.
  void Train(const BatchLayout& layout, float dropout, ParamGradients& params);
  // Sends the layout for the next call of Train now, behind the kernels that are still running.
  // It must then change only through LayOut.
  void UploadAhead(const BatchLayout& layout);
  // Waits for the loss of the calls of Train since the last call of this. It is the sum of the
  // heads' losses, and is not finite if a score is not.
  double TakeLoss();

  // For each doc. The device's memory does not grow with the docs' number or length.
  std::vector<Prediction> Predict(DocRefs docs, ParamValues& params);

  // For GpuDevice::Rehearse: asks for all the memory that Train needs for layouts of up to `rows`
  // rows, and Predict for slices of as many.
  void Rehearse(int64_t rows);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace peertrain::trainer
