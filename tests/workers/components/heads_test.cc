// The heads other than the entity recognizer, and pipelines of several.

#include <cmath>

#include "components/pipeline_model.h"
#include "components/spacy_layout.h"
#include "nn/cpu/cpu_device.h"
#include "support/synthetic_pipelines.h"
#include "workers/nn/fixtures.h"

namespace peertrain::trainer {
namespace {

struct PipelineRig {
  explicit PipelineRig(const ModelSpec& spec, const ModelOptions& options = {})
      : words(synthetic::Words(4)), network(device, spec, words, model, options), params(model) {}

  static std::vector<const Doc*> Pointers(const std::vector<Doc>& docs) {
    std::vector<const Doc*> pointers;
    pointers.reserve(docs.size());
    for (const Doc& doc : docs) pointers.push_back(&doc);
    return pointers;
  }

  double Train(const std::vector<Doc>& docs, float dropout = 0) {
    params.Reset();
    network.LayOut(Pointers(docs), Random(1), layout);
    network.Train(layout, dropout, params);
    return network.TakeLoss();
  }

  std::vector<Prediction> Predict(const std::vector<Doc>& docs) {
    return network.Predict(Pointers(docs), params);
  }

  // Against the gradients that Train has left.
  template <typename Objective>
  void CheckGradients(const Objective& objective) {
    const auto gradients = params.gradients;
    for (size_t i = 0; i < gradients.size(); ++i) {
      INFO(model.params()[i].key.ToString());
      CheckGradient(params.values[i], gradients[i], objective, 1e-3f, 2e-2);
    }
  }

  CpuDevice device{TunedKernels(), 1};
  WordTable words;
  Model model;
  PipelineModel network;
  BatchLayout layout;
  TestParams params;
};

std::vector<Doc> FullDocs(const std::vector<int>& sizes) {
  std::vector<Doc> docs;
  docs.reserve(sizes.size());
  for (const int size : sizes) docs.push_back(synthetic::MakeFullDoc(size, Random(docs.size())));
  return docs;
}

TEST_CASE("A text categorizer's gradient is that of the cross-entropy of its predictions") {
  using enum TextcatSpec::Kind;
  const auto kind = GENERATE(kBow, kMean, kEnsemble);
  const bool exclusive = GENERATE(true, false);
  const int bow_version = kind == kBow ? GENERATE(2, 3) : 3;
  CAPTURE(kind, exclusive, bow_version);
  PipelineRig rig(synthetic::Alone(synthetic::Categorizer(kind, exclusive, bow_version)));
  const std::vector<Doc> docs = FullDocs({3, 1});
  rig.Train(docs);
  rig.params.CheckEachPushedOnceAndComplete();
  rig.CheckGradients([&] {
    const std::vector<Prediction> predictions = rig.Predict(docs);
    double sum = 0;
    for (size_t i = 0; i < docs.size(); ++i) {
      for (const auto [label, value] : docs[i].categories) {
        const double p = predictions[i].categories[label];
        sum -= value > 0 ? std::log(p) : exclusive ? 0 : std::log(1 - p);
      }
    }
    return sum;
  });
}

TEST_CASE("Pretraining's gradient is that of the distance to the masked words' vectors") {
  using enum PretrainingSpec::Target;
  const auto target = GENERATE(kVectorByCosine, kVectorByDistance);
  PipelineRig rig(synthetic::Pretraining(target));
  const std::vector<Doc> docs = FullDocs({40});
  REQUIRE(rig.Train(docs, 0.1f) > 0);
  rig.CheckGradients([&] { return rig.Train(docs, 0.1f) / (target == kVectorByCosine ? 1 : 2); });
}

TEST_CASE("Predictions do not depend on how docs are cut into slices") {
  const std::vector<Doc> docs = FullDocs({0, 1, 300, 0, 17, 2});
  const std::vector<Prediction> whole = PipelineRig(synthetic::Everything()).Predict(docs);
  const std::vector<Prediction> cut =
      PipelineRig(synthetic::Everything(), {.slice_rows = 16}).Predict(docs);
  for (size_t i = 0; i < docs.size(); ++i) {
    CHECK(cut[i].entities == whole[i].entities);
    CHECK(cut[i].classes == whole[i].classes);
    CHECK(cut[i].classes[kTagTask].size() == docs[i].words.size());
    REQUIRE(cut[i].categories.size() == synthetic::kClasses);
    for (int label = 0; label < synthetic::kClasses; ++label) {
      CHECK(cut[i].categories[label] == Approx(whole[i].categories[label]).margin(1e-5));
    }
  }
  CHECK_FALSE(whole[2].entities.empty());
  for (const Entity& entity : whole[2].entities) {
    const auto marks = whole[2].classes[kSentenceTask].begin();
    CHECK(std::count(marks + entity.start + 1, marks + entity.end, kStartsSentence) == 0);
  }
}

TEST_CASE("Pieces with context teach a tagger what their whole doc does") {
  const ModelSpec spec = synthetic::Alone({.kind = HeadKind::kTagger, .labels = 3});
  PipelineRig rig(spec);
  const std::vector<Doc> whole = FullDocs({20});
  const double loss = rig.Train(whole);
  const auto expected = rig.params.gradients;

  const auto piece = [&](int begin, int end, int before, int after) {
    Doc doc{.context_before = before, .context_after = after};
    for (int i = begin - before; i < end + after; ++i) {
      doc.words.push_back(whole[0].words[i]);
      doc.classes[kTagTask].push_back(whole[0].classes[kTagTask][i]);
    }
    return doc;
  };
  const int margin = spec.margin();
  CHECK(rig.Train({piece(0, 8, 0, margin), piece(8, 20, margin, 0)}) == Approx(loss));
  for (size_t i = 0; i < expected.size(); ++i) {
    for (size_t j = 0; j < expected[i].size(); ++j) {
      REQUIRE(rig.params.gradients[i][j] == Approx(expected[i][j]).margin(1e-4));
    }
  }
}

TEST_CASE("Only the heads whose annotation a batch has learn from it, and nothing frozen does") {
  PipelineRig rig(synthetic::Everything());
  std::vector<Doc> docs = FullDocs({12});
  docs[0].gold.clear();
  docs[0].categories.clear();
  rig.Train(docs);
  for (size_t i = 0; i < rig.params.gradients.size(); ++i) {
    const ParamSpec& param = rig.model.params()[i];
    const std::string& layer = param.key.layer;
    INFO(layer);
    CHECK(param.options.frozen == (layer.starts_with("senter.") && layer != "senter.output"));
    const bool idle =
        param.options.frozen || layer.starts_with("ner.") || layer.starts_with("textcat");
    const std::vector<float>& gradient = rig.params.gradients[i];
    CHECK((std::count(gradient.begin(), gradient.end(), 0) == std::ssize(gradient)) == idle);
  }
}

TEST_CASE("A bag of words goes to spaCy's full table and back") {
  ModelSpec spec = synthetic::Alone(synthetic::Categorizer(TextcatSpec::Kind::kBow, true));
  PipelineRig rig(spec);
  const SpacyTensors tensors = ToSpacy(spec, rig.model, rig.params);
  const SpacyTensor& table = tensors.at("textcat.bow/W");
  REQUIRE(table.shape == Shape{96});
  CHECK(table.values[32 + 4] == rig.params.values[0][2 * 3 + 1]);
  CHECK(table.values[32 + 5] == 0);
  CHECK((test::Unwrap(FromSpacy(spec, rig.model, tensors)).tensors == rig.params.values));

  std::vector<uint32_t> slots = spec.heads[0].textcat.bow.slots;
  slots.insert(slots.begin() + 1, 1);
  KeepSlots({false, true}, tensors, spec.heads[0]);
  CHECK(spec.heads[0].textcat.bow.slots == slots);
}

}  // namespace
}  // namespace peertrain::trainer
