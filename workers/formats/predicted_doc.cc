#include "formats/predicted_doc.h"

#include <algorithm>

#include "formats/fields.h"
#include "formats/morphology.h"

namespace peertrain::trainer {
namespace {

// A morphologizer's label is the features with "POS=..." among them.
void SplitMorphLabel(std::string_view label, Fields& parts, std::string& pos, std::string& morph) {
  constexpr std::string_view kPosKey = "POS=";
  SplitAt(label, '|', parts);
  for (const std::string_view part : parts) {
    if (part.starts_with(kPosKey)) {
      pos = part.substr(kPosKey.size());
    } else {
      (morph += morph.empty() ? "" : "|") += part;
    }
  }
  if (morph.empty()) morph = kNoFeatures;
}

}  // namespace

void SetPrediction(const Prediction& prediction, const Labels& labels, bool finds_entities,
                   AnnotatedDoc& doc) {
  doc.iob.assign(doc.source.tokens.size(), finds_entities ? Iob::kOutside : Iob::kMissing);
  for (const Entity& entity : prediction.entities) {
    doc.entities.push_back({{entity.start, entity.end}, labels.entities[entity.label]});
    std::fill(doc.iob.begin() + entity.start, doc.iob.begin() + entity.end, Iob::kInside);
    doc.iob[entity.start] = Iob::kBegin;
  }
  for (const int16_t tag : prediction.classes[kTagTask]) {
    doc.tags.push_back(labels.classes[kTagTask][tag]);
  }
  Fields parts;
  for (const int16_t label : prediction.classes[kMorphTask]) {
    SplitMorphLabel(labels.classes[kMorphTask][label], parts, doc.pos.emplace_back(),
                    doc.morphs.emplace_back());
  }
  const std::vector<int16_t>& marks = prediction.classes[kSentenceTask];
  for (int32_t i = 0; i < marks.size(); ++i) {
    if (i == 0 || marks[i] == kStartsSentence) doc.sentence_starts.push_back(i);
  }
  for (size_t i = 0; i < prediction.categories.size(); ++i) {
    doc.categories.emplace_back(labels.categories[i], prediction.categories[i]);
  }
}

}  // namespace peertrain::trainer
