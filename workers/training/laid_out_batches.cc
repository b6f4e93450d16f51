#include "training/laid_out_batches.h"

#include <algorithm>
#include <utility>

#include "base/status.h"

namespace peertrain::trainer {

absl::StatusOr<const LaidOutBatch*> LaidOutBatches::At(int64_t index) {
  if (const auto found = batches_.find(index); found != batches_.end()) return &found->second;
  const PlannedBatch& planned = plan_.At(index);
  std::vector<Doc> loaded;
  std::vector<int32_t> lengths;
  std::vector<DocIndices> parts;
  std::function<int64_t(const Doc&)> size_of;
  if (data_.spec().transformer()) size_of = [this](const Doc& doc) { return network_.SizeOf(doc); };
  for (const DocIndices& pieces :
       MicroBatches(planned.docs, data_.pieces.lengths, training_.accumulate_gradient)) {
    for (const int32_t piece : pieces) {
      RETURN_IF_ERROR(
          ReadForPasses(data_.train.docs, data_.pieces.all[piece], sizes_, loaded, size_of));
    }
    DocIndices& part = parts.emplace_back();
    for (size_t doc = lengths.size(); doc < loaded.size(); ++doc) {
      part.push_back(static_cast<int32_t>(doc));
      lengths.push_back(static_cast<int32_t>(network_.SizeOf(loaded[doc])));
    }
  }
  const std::vector<DocIndices> passes = CutPasses(parts, lengths, sizes_);

  LaidOutBatch& batch = batches_[index];
  if (!spare_.empty()) {
    batch = std::move(spare_.back());
    spare_.pop_back();
  }
  batch.docs = std::ssize(planned.docs);
  batch.words = planned.words;
  batch.passes.resize(passes.size());
  const Random random = Random(training_.seed).Fork("dropout").Fork(index);
  std::vector<const Doc*> docs;
  for (size_t pass = 0; pass < passes.size(); ++pass) {
    docs.clear();
    for (const int32_t doc : passes[pass]) docs.push_back(&loaded[doc]);
    network_.LayOut(docs, random.Fork(pass), batch.passes[pass]);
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
