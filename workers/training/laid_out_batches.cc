#include "training/laid_out_batches.h"

#include <algorithm>
#include <utility>

#include "base/status.h"

namespace peertrain::trainer {

absl::StatusOr<const LaidOutBatch*> LaidOutBatches::At(int64_t index) {
  if (const auto found = batches_.find(index); found != batches_.end()) return &found->second;
  ASSIGN_OR_RETURN(const PlannedBatch* planned, plan_.At(index));
  const std::vector<DocIndices> passes =
      CutPasses(MicroBatches(planned->docs, data_.lengths, training_.accumulate_gradient),
                data_.lengths, sizes_);

  LaidOutBatch& batch = batches_[index];
  if (!spare_.empty()) {
    batch = std::move(spare_.back());
    spare_.pop_back();
  }
  batch.docs = std::ssize(planned->docs);
  batch.words = planned->words;
  batch.passes.resize(passes.size());
  const Random random = Random(training_.seed).Fork("dropout").Fork(index);
  std::vector<const Doc*> docs;
  for (size_t pass = 0; pass < passes.size(); ++pass) {
    docs.clear();
    for (const int32_t doc : passes[pass]) docs.push_back(&data_.train.docs[doc]);
    ner_.LayOut(docs, random.Fork(pass), batch.passes[pass]);
  }
  return &batch;
}

const LaidOutBatch* LaidOutBatches::Ahead(int64_t index) {
  return index < plan_.batches().value_or(index + 1) ? At(index).value_or(nullptr) : nullptr;
}

void LaidOutBatches::ReleaseBefore(int64_t index) {
  plan_.ReleaseBefore(index);
  while (!batches_.empty() && batches_.begin()->first < index) {
    spare_.push_back(std::move(batches_.extract(batches_.begin()).mapped()));
  }
}

void LaidOutBatches::RestartAt(int64_t index) {
  // A pause may come first, which asks for the batch before.
  plan_.ReleaseBefore(std::max<int64_t>(index - 1, 0));
  for (auto& [ignored, batch] : batches_) spare_.push_back(std::move(batch));
  batches_.clear();
}

}  // namespace peertrain::trainer
