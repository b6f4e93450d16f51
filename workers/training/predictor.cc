#include "training/predictor.h"

#include <algorithm>
#include <atomic>
#include <future>

#include "base/status.h"
#include "config/config.h"
#include "nn/cpu/cpu_device.h"
#include "training/prediction_batches.h"

namespace peertrain::trainer {

Predictor::Predictor(const Pipeline& pipeline, Tokenizer tokenizer, Lexicon lexicon, int threads)
    : spec_(pipeline.layout.spec),
      moves_(pipeline.moves),
      tokenizer_(std::move(tokenizer)),
      lexicon_(std::move(lexicon)),
      threads_(threads) {}

absl::StatusOr<Predictor> Predictor::Load(const std::string& dir, int threads) {
  ASSIGN_OR_RETURN(const std::string config, ReadPipelineConfig(dir));
  ASSIGN_OR_RETURN(const PipelineLayout layout, ParsePipelineLayout(dir + "/config.cfg", config));
  ASSIGN_OR_RETURN(Pipeline pipeline, ReadPipeline(dir, layout));
  ASSIGN_OR_RETURN(Tokenizer tokenizer, Tokenizer::Create(pipeline.tokenizer, dir + "/tokenizer"));
  ASSIGN_OR_RETURN(Lexicon lexicon, Lexicon::Create(layout.spec.attrs, std::move(pipeline.norms)));
  Predictor predictor(pipeline, std::move(tokenizer), std::move(lexicon), threads);
  const Model model = predictor.AddModel();
  ASSIGN_OR_RETURN(predictor.weights_, FromSpacy(model, pipeline.tensors));
  return predictor;
}

// Each declares the same parameters in the same order, so that one set of weights serves all.
Model Predictor::AddModel() {
  Model declared;
  Device& device = *devices_.emplace_back(std::make_unique<CpuDevice>(TunedKernels(), 1));
  models_.push_back(
      std::make_unique<NerModel>(device, spec_, moves_.classes, lexicon_.table(), declared));
  return declared;
}

std::vector<std::vector<Entity>> Predictor::Predict(std::span<const Doc> docs) {
  const std::vector<PredictionBatch> batches = CutForPrediction(docs);
  while (models_.size() < std::min(threads_, batches.size())) AddModel();

  std::vector<std::vector<Entity>> entities(docs.size());
  std::atomic<size_t> next = 0;
  const auto work = [&](NerModel* model) {
    for (size_t taken = next++; taken < batches.size(); taken = next++) {
      const PredictionBatch& batch = batches[taken];
      std::vector<std::vector<Entity>> found = model->Predict(batch.docs, weights_);
      for (size_t i = 0; i < found.size(); ++i) entities[batch.places[i]] = std::move(found[i]);
    }
  };
  std::vector<std::future<void>> helpers;
  for (size_t i = 1; i < models_.size(); ++i) {
    helpers.push_back(std::async(std::launch::async, work, models_[i].get()));
  }
  work(models_[0].get());
  for (std::future<void>& helper : helpers) helper.get();
  return entities;
}

}  // namespace peertrain::trainer
