#include "training/predictor.h"

#include <algorithm>
#include <atomic>
#include <future>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "config/config.h"
#include "nn/cpu/cpu_device.h"
#include "spacy_io/vocab.h"
#include "text/pipeline_path.h"
#include "training/prediction_batches.h"
#include "training/transformer_weights.h"

namespace peertrain::trainer {
namespace {

std::string WarnOfSkipped(const PipelineLayout& layout) {
  std::vector<std::string> names;
  for (const Component& component : layout.components) {
    if (component.head >= 0 || component.disabled || component.only_encodes()) continue;
    names.push_back(Quoted(component.name));
  }
  if (names.empty()) return "";
  return absl::StrCat("peertrain does not run ", absl::StrJoin(names, ", "),
                      ". spaCy does, which may also change what later components predict");
}

}  // namespace

Predictor::Predictor(const Pipeline& pipeline, Tokenizer tokenizer, Lexicon lexicon, int threads)
    : spec_(pipeline.layout.spec),
      labels_(pipeline.labels),
      warning_(WarnOfSkipped(pipeline.layout)),
      tokenizer_(std::move(tokenizer)),
      lexicon_(std::move(lexicon)),
      threads_(threads) {}

absl::StatusOr<Predictor> Predictor::Load(const std::string& name, int threads) {
  // What is no pipeline at all is refused below, in better words.
  const std::string dir = FindPipeline(name).value_or(name);
  ASSIGN_OR_RETURN(const std::string config, ReadPipelineConfig(dir));
  ASSIGN_OR_RETURN(const PipelineLayout layout, ParsePipelineLayout(dir + "/config.cfg", config));
  ASSIGN_OR_RETURN(Pipeline pipeline, ReadPipeline(dir, layout));
  ASSIGN_OR_RETURN(Tokenizer tokenizer, Tokenizer::Create(pipeline.tokenizer, dir + "/tokenizer"));
  ModelSpec& spec = pipeline.layout.spec;
  for (HeadSpec& head : spec.heads) {
    if (head.categorizes() && head.textcat.has_bow()) KeepSlots({}, pipeline.tensors, head);
  }
  ASSIGN_OR_RETURN(NormTable norms, ReadNorms(dir));
  ASSIGN_OR_RETURN(Lexicon lexicon, Lexicon::Create(spec.attrs(), std::move(norms)));
  Predictor predictor(pipeline, std::move(tokenizer), std::move(lexicon), threads);
  ASSIGN_OR_RETURN(const TransformerWeights transformer, TransformerWeights::Open(pipeline));
  const Model model = transformer.Starting(predictor.AddModel());
  ASSIGN_OR_RETURN(predictor.weights_, FromSpacy(spec, model, pipeline.tensors));
  return predictor;
}

// Each declares the same parameters in the same order, so that one set of weights serves all.
Model Predictor::AddModel() {
  Model declared;
  Device& device = *devices_.emplace_back(std::make_unique<CpuDevice>(TunedKernels(), 1));
  ModelOptions options;
  if (spec_.transformer() != nullptr) options.slice_rows = ModelOptions::kTransformerSliceRows;
  models_.push_back(
      std::make_unique<PipelineModel>(device, spec_, lexicon_.table(), declared, options));
  return declared;
}

std::vector<Prediction> Predictor::Predict(std::span<const Doc> docs) {
  const std::vector<PredictionBatch> batches = CutForPrediction(docs);
  while (models_.size() < std::min(threads_, batches.size())) AddModel();

  std::vector<Prediction> predictions(docs.size());
  std::atomic<size_t> next = 0;
  const auto work = [&](PipelineModel* model) {
    for (size_t taken = next++; taken < batches.size(); taken = next++) {
      const PredictionBatch& batch = batches[taken];
      std::vector<Prediction> found = model->Predict(batch.docs, weights_);
      for (size_t i = 0; i < found.size(); ++i) predictions[batch.places[i]] = std::move(found[i]);
    }
  };
  std::vector<std::future<void>> helpers;
  for (size_t i = 1; i < models_.size(); ++i) {
    helpers.push_back(std::async(std::launch::async, work, models_[i].get()));
  }
  work(models_[0].get());
  for (std::future<void>& helper : helpers) helper.get();
  return predictions;
}

}  // namespace peertrain::trainer
