// Small pipelines that between them have every head and encoder, and docs for them.
#pragma once

#include <vector>

#include "support/synthetic_docs.h"

namespace peertrain::trainer::synthetic {

inline constexpr int kClasses = 3;

// One word in five has none.
inline VectorsSpec SmallVectors() {
  static const std::vector<float> kValues = [] {
    std::vector<float> values(200);
    for (size_t i = 0; i < values.size(); ++i) values[i] = Random(5).Normal(i);
    return values;
  }();
  return {.width = 6,
          .find = [](uint64_t key) { return key % 5 == 4 ? nullptr : &kValues[key % 190]; },
          .last_row = &kValues[190]};
}

inline EncoderSpec SmallEncoder(const std::string& prefix = "", int depth = 2) {
  return {.prefix = prefix,
          .attrs = {"ORTH", "SHAPE"},
          .rows = {13, 5},
          .static_vectors = true,
          .width = 5,
          .depth = depth,
          .maxout_pieces = 2};
}

// Every other slot of its bag of words has a row.
inline HeadSpec Categorizer(TextcatSpec::Kind kind, bool exclusive, int bow_version = 3) {
  BowSpec bow{.version = bow_version, .ngram_size = 2, .length = 32, .exclusive = exclusive};
  for (uint32_t slot = 0; slot < bow.length; slot += 2) bow.slots.push_back(slot);
  return {.kind = exclusive ? HeadKind::kTextcat : HeadKind::kTextcatMultilabel,
          .encoder = kind == TextcatSpec::Kind::kBow ? -1 : 0,
          .labels = kClasses,
          .textcat = {.kind = kind, .exclusive = exclusive, .bow = bow}};
}

inline ModelSpec Alone(const HeadSpec& head) {
  ModelSpec spec{.heads = {head}, .vectors = SmallVectors()};
  if (head.encoder >= 0) spec.encoders = {SmallEncoder()};
  return spec;
}

inline ModelSpec Pretraining(PretrainingSpec::Target target) {
  return Alone({.kind = HeadKind::kPretraining,
                .pretraining = {.target = target, .hidden_width = 7, .characters = 2, .mask = 1}});
}

// The senter's encoder is frozen, and the NER's looks less far than the shared one.
inline ModelSpec Everything() {
  ModelSpec spec{.encoders = {SmallEncoder(), SmallEncoder("senter.", 1), SmallEncoder("ner.", 1)},
                 .vectors = SmallVectors()};
  spec.encoders[1].frozen = true;
  spec.encoders[2].unknown_takes_last_vector = true;
  spec.heads = {{.kind = HeadKind::kTagger, .labels = kClasses, .label_smoothing = 0.1f},
                {.kind = HeadKind::kSenter, .encoder = 1, .labels = 2},
                Categorizer(TextcatSpec::Kind::kBow, false, 2),
                {.encoder = 2,
                 .labels = kLabels,
                 .ner = {.hidden_width = 7, .use_upper = false, .classes = Classes()}},
                Categorizer(TextcatSpec::Kind::kEnsemble, true)};
  return spec;
}

// A doc with every kind of annotation.
inline Doc MakeFullDoc(int size, Random random) {
  Doc doc = MakeDoc(size, random);
  for (const WordId word : doc.words) {
    doc.classes[kTagTask].push_back(word % 7 == 6 ? kNoLabel : word % kClasses);
    doc.classes[kSentenceTask].push_back(word % 4 == 0 ? kStartsSentence : kInSentence);
  }
  doc.categories = {{static_cast<int16_t>(size % kClasses), 1},
                    {static_cast<int16_t>((size + 1) % kClasses), 0}};
  return doc;
}

}  // namespace peertrain::trainer::synthetic
