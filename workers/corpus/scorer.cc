#include "corpus/scorer.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/check.h"
#include "base/status.h"
#include "corpus/alignment.h"
#include "corpus/category_scorer.h"
#include "schema/morph_label.h"

namespace peertrain::trainer {
namespace {

double OrNull(const MatchCounts& counts, double value) {
  return counts == MatchCounts{} ? NAN : value;
}

void AddPrf(const std::string& prefix, const MatchCounts& counts, Scores& scores) {
  scores.values.insert(scores.values.end(), {{prefix + "_p", OrNull(counts, counts.precision())},
                                             {prefix + "_r", OrNull(counts, counts.recall())},
                                             {prefix + "_f", OrNull(counts, counts.f_score())}});
}

// As in spaCy, labels that were neither predicted nor expected are left out.
void AddTable(LabelTable table, std::span<const std::string> labels,
              std::span<const MatchCounts> counts, Scores& scores) {
  for (size_t i = 0; i < counts.size(); ++i) {
    if (counts[i] == MatchCounts{}) continue;
    table.labels.push_back(labels[i]);
    table.counts.push_back(counts[i]);
  }
  scores.tables.push_back(std::move(table));
}

class EntityScorer final : public HeadScorer {
 public:
  explicit EntityScorer(const std::vector<std::string>& labels)
      : labels_(labels), by_label_(labels.size()) {}

  void Add(const Doc&, const Reference& reference, const Prediction& predicted) override {
    ScoreEntities(reference, predicted.entities, by_label_);
  }

  absl::Status Finish(const Collectives& peers, Scores& scores) override {
    RETURN_IF_ERROR(SumCounts(peers, by_label_));
    AddPrf("ents", Total(by_label_), scores);
    AddTable({"ents_per_type", "entities"}, labels_, by_label_, scores);
    return absl::OkStatus();
  }

 private:
  const std::vector<std::string>& labels_;
  std::vector<MatchCounts> by_label_;
};

// A sentence is right if both its ends are.
class SentenceScorer final : public HeadScorer {
 public:
  void Add(const Doc&, const Reference& reference, const Prediction& predicted) override {
    const std::vector<int16_t>& marks = reference.classes[kSentenceTask];
    const Reference sentences{
        .annotated = !marks.empty(), .entities = SpansOf(marks), .overlaps = reference.overlaps};
    ScoreEntities(sentences, SpansOf(predicted.classes[kSentenceTask]), {&counts_, 1});
  }

  absl::Status Finish(const Collectives& peers, Scores& scores) override {
    RETURN_IF_ERROR(SumCounts(peers, {&counts_, 1}));
    AddPrf("sents", counts_, scores);
    return absl::OkStatus();
  }

 private:
  static std::vector<Entity> SpansOf(std::span<const int16_t> marks) {
    std::vector<Entity> spans;
    for (int32_t i = 0; i < std::ssize(marks); ++i) {
      if (i == 0 || marks[i] == kStartsSentence) spans.push_back({i, i, 0});
      ++spans.back().end;
    }
    return spans;
  }

  MatchCounts counts_;
};

// For a tagger or a morphologizer. Each label says some things of a token, each thing in one field:
// its tag; or its part of speech, all its features, and each feature alone. An accuracy is the F of
// one field, which is what spaCy reports where the tokenizer cuts otherwise than the file.
class WordScorer final : public HeadScorer {
 public:
  WordScorer(WordTask task, const std::vector<std::string>& labels, const WordTable& words)
      : task_(task), words_(words), fields_{"tag", "pos", "morph"} {
    // Data without any features cannot say that a word has none.
    const bool has_features = std::any_of(labels.begin(), labels.end(), [](const auto& label) {
      return !MorphParts(label).features.empty();
    });
    for (const std::string& label : labels) {
      Values& values = values_.emplace_back();
      if (task == kTagTask) {
        values[kTag] = label;
        continue;
      }
      const MorphParts parts(label);
      if (!parts.pos.empty()) values[kPos] = parts.pos;
      if (has_features) values[kMorph] = parts.JoinedFeatures();
      for (const std::string& feature : parts.features) values[FieldOf(feature)] = feature;
    }
    by_field_.resize(fields_.size());
  }

  void Add(const Doc& doc, const Reference& reference, const Prediction& predicted) override {
    const std::vector<int16_t>& gold = reference.classes[task_];
    const std::vector<int16_t>& classes = predicted.classes[task_];
    std::vector<int16_t> guesses;
    for (int32_t token = 0, word = 0; token < std::ssize(gold); ++token) {
      guesses.clear();
      for (; word < std::ssize(classes); ++word) {
        const TokenRange range =
            reference.overlaps.empty() ? TokenRange{word, word + 1} : reference.overlaps[word];
        if (range.end > range.start && range.start > token) break;
        const bool alone = range == TokenRange{token, token + 1};
        if (alone && !words_.is_space[doc.words[word]]) guesses.push_back(classes[word]);
      }
      if (gold[token] != kNoLabel) AddToken(values_[gold[token]], guesses);
    }
  }

  absl::Status Finish(const Collectives& peers, Scores& scores) override {
    RETURN_IF_ERROR(SumCounts(peers, by_field_));
    for (const size_t field : {kTag, kPos, kMorph}) {
      if ((field == kTag) != (task_ == kTagTask)) continue;
      const MatchCounts& counts = by_field_[field];
      scores.values.emplace_back(fields_[field] + "_acc", OrNull(counts, counts.f_score()));
    }
    if (task_ == kTagTask) return absl::OkStatus();
    const auto features = std::span(by_field_).subspan(kFirstFeature);
    AddPrf("morph_micro", Total(features), scores);
    AddTable({"morph_per_feat", "features"}, std::span(fields_).subspan(kFirstFeature), features,
             scores);
    return absl::OkStatus();
  }

 private:
  enum Field : size_t { kTag, kPos, kMorph, kFirstFeature };
  // By field.
  using Values = std::map<size_t, std::string>;

  size_t FieldOf(const std::string& feature) {
    const std::string name = feature.substr(0, feature.find('='));
    const auto found = std::find(fields_.begin() + kFirstFeature, fields_.end(), name);
    if (found != fields_.end()) return found - fields_.begin();
    fields_.push_back(name);
    return fields_.size() - 1;
  }

  // Several words may lie within a token. What they say counts once.
  void AddToken(const Values& gold, std::span<const int16_t> guesses) {
    const bool has_features = !gold.empty() && gold.rbegin()->first >= kFirstFeature;
    for (const auto& [field, value] : gold) ++by_field_[field].fn;
    for (size_t i = 0; i < guesses.size(); ++i) {
      for (const auto& said : values_[guesses[i]]) {
        const size_t field = said.first;
        const auto says_so = [&](const Values& values) {
          return values.contains(field) && values.at(field) == said.second;
        };
        const bool repeated = std::any_of(guesses.begin(), guesses.begin() + i,
                                          [&](int16_t other) { return says_so(values_[other]); });
        if (repeated || !(field >= kFirstFeature ? has_features : gold.contains(field))) continue;
        by_field_[field] += says_so(gold) ? MatchCounts{.tp = 1, .fn = -1} : MatchCounts{.fp = 1};
      }
    }
  }

  WordTask task_;
  const WordTable& words_;
  std::vector<std::string> fields_;
  // By label.
  std::vector<Values> values_;
  std::vector<MatchCounts> by_field_;
};

}  // namespace

void WantAnnotation(const ModelSpec& spec, CorpusOptions& options) {
  options.entities = spec.Find(HeadKind::kNer) != nullptr;
  for (const HeadSpec& head : spec.heads) {
    if (head.tags_words()) options.classes[head.task()] = true;
    options.categories |= head.categorizes();
  }
}

absl::Status SumCounts(const Collectives& peers, std::span<MatchCounts> counts) {
  std::vector<double> sums;
  for (const MatchCounts& own : counts) {
    for (const int64_t count : {own.tp, own.fp, own.fn}) sums.push_back(count);
  }
  RETURN_IF_ERROR(peers.sum(sums));
  auto sum = sums.begin();
  for (MatchCounts& all : counts) {
    for (int64_t* count : {&all.tp, &all.fp, &all.fn}) *count = *sum++;
  }
  return absl::OkStatus();
}

Scorer::Scorer(const ModelSpec& spec, const Labels& labels, const WordTable& words) {
  // Of two text categorizers, the later overwrites what the earlier says.
  const HeadSpec* categorizer = nullptr;
  for (const HeadSpec& head : spec.heads) {
    if (head.categorizes()) {
      categorizer = &head;
    } else if (head.kind == HeadKind::kNer) {
      heads_.push_back(std::make_unique<EntityScorer>(labels.entities));
    } else if (head.kind == HeadKind::kSenter) {
      heads_.push_back(std::make_unique<SentenceScorer>());
    } else {
      heads_.push_back(std::make_unique<WordScorer>(head.task(), head.NamesIn(labels), words));
    }
  }
  if (categorizer != nullptr) heads_.push_back(MakeCategoryScorer(*categorizer, labels.categories));
}

void Scorer::Add(const Doc& doc, const Reference& reference, const Prediction& predicted) {
  for (const auto& head : heads_) head->Add(doc, reference, predicted);
}

absl::StatusOr<Scores> Scorer::Finish(const Collectives& peers) {
  Scores scores;
  for (const auto& head : heads_) RETURN_IF_ERROR(head->Finish(peers, scores));
  return scores;
}

void ScoreEntities(const Reference& reference, std::span<const Entity> predicted,
                   std::span<MatchCounts> by_label) {
  if (!reference.annotated) return;
  const auto counts = [&](const Entity& entity) -> MatchCounts& {
    PEERTRAIN_CHECK(entity.label >= 0 && entity.label < by_label.size());
    return by_label[entity.label];
  };
  const std::vector<Entity>& gold = reference.entities;
  std::vector<bool> found(gold.size());
  for (Entity entity : predicted) {
    if (!reference.overlaps.empty()) {
      const TokenRange range = Project(reference.overlaps, entity.start, entity.end);
      if (range.start == range.end) continue;
      entity = {range.start, range.end, entity.label};
    }
    const auto missing =
        std::lower_bound(reference.missing.begin(), reference.missing.end(), entity.start);
    if (missing != reference.missing.end() && *missing < entity.end) continue;

    const size_t i = std::partition_point(gold.begin(), gold.end(),
                                          [&](const Entity& e) { return e.start < entity.start; }) -
                     gold.begin();
    if (i < gold.size() && gold[i] == entity && !found[i]) {
      found[i] = true;
      ++counts(entity).tp;
    } else {
      ++counts(entity).fp;
    }
  }
  for (size_t i = 0; i < gold.size(); ++i) counts(gold[i]).fn += found[i] ? 0 : 1;
}

}  // namespace peertrain::trainer
