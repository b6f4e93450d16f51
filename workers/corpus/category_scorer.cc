#include "corpus/category_scorer.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/status.h"

namespace peertrain::trainer {
namespace {

// A document's score for one category.
struct CategoryScore {
  int32_t label;
  float score;
};

class CategoryScorer final : public HeadScorer {
 public:
  CategoryScorer(const HeadSpec& head, const std::vector<std::string>& labels)
      : spec_(head.textcat),
        multilabel_(head.kind == HeadKind::kTextcatMultilabel),
        labels_(labels.begin(), labels.begin() + head.labels),
        by_label_(head.labels),
        negatives_(head.labels) {}

  void Add(const Doc& doc, const Reference&, const Prediction& predicted) override {
    if (doc.categories.empty() && !doc.lists_all_categories) return;
    const std::vector<float>& scores = predicted.categories;
    std::vector<float> gold(scores.size(), multilabel_ && !doc.lists_all_categories ? NAN : 0);
    for (const auto [label, value] : doc.categories) {
      if (label < std::ssize(gold)) gold[label] = value;
    }
    const int64_t best = std::max_element(scores.begin(), scores.end()) - scores.begin();
    for (int32_t label = 0; label < std::ssize(gold); ++label) {
      if (std::isnan(gold[label])) continue;
      const bool said = multilabel_ ? scores[label] >= spec_.threshold : label == best;
      const bool right = gold[label] > 0;
      by_label_[label] += {.tp = said && right, .fp = said && !right, .fn = !said && right};
      const float score = std::isnan(scores[label]) ? 0 : scores[label];
      right ? positives_.push_back({label, score}) : negatives_[label].push_back(score);
    }
  }

  absl::Status Finish(const Collectives& peers, Scores& scores) override {
    RETURN_IF_ERROR(SumCounts(peers, by_label_));
    ASSIGN_OR_RETURN(const std::vector<double> areas, Areas(peers));
    const auto mean = [&](auto score_of) {
      double sum = 0;
      for (size_t label = 0; label < labels_.size(); ++label) sum += score_of(label);
      return sum / static_cast<double>(labels_.size());
    };
    const double macro_f = mean([&](size_t i) { return by_label_[i].f_score(); });
    const double macro_auc = mean([&](size_t i) { return std::isnan(areas[i]) ? 0 : areas[i]; });
    double headline = multilabel_ ? macro_auc : macro_f;
    scores.cats_score_desc = multilabel_ ? "macro AUC" : "macro F";
    for (size_t label = 0; label < labels_.size(); ++label) {
      scores.areas.emplace_back(labels_[label], areas[label]);
      if (multilabel_ || labels_.size() != 2 || labels_[label] != spec_.positive_label) continue;
      headline = by_label_[label].f_score();
      scores.cats_score_desc = "F (" + spec_.positive_label + ")";
    }
    const MatchCounts total = Total(by_label_);
    scores.values.insert(
        scores.values.end(),
        {{"cats_score", headline},
         {"cats_micro_p", total.precision()},
         {"cats_micro_r", total.recall()},
         {"cats_micro_f", total.f_score()},
         {"cats_macro_p", mean([&](size_t i) { return by_label_[i].precision(); })},
         {"cats_macro_r", mean([&](size_t i) { return by_label_[i].recall(); })},
         {"cats_macro_f", macro_f},
         {"cats_macro_auc", macro_auc}});
    scores.tables.push_back({"cats_f_per_type", "documents", labels_, by_label_});
    return absl::OkStatus();
  }

 private:
  // The area under a ROC curve is the share of (positive, negative) pairs that are in the right
  // order, with ties as halves. Only the positives travel, which are the fewer.
  absl::StatusOr<std::vector<double>> Areas(const Collectives& peers) {
    ASSIGN_OR_RETURN(const std::vector<std::string> gathered,
                     peers.gather({reinterpret_cast<const char*>(positives_.data()),
                                   positives_.size() * sizeof(CategoryScore)}));
    for (std::vector<float>& scores : negatives_) std::sort(scores.begin(), scores.end());
    // For each label: the pairs in the right order, and all pairs.
    std::vector<double> pairs(2 * labels_.size());
    for (const std::string& bytes : gathered) {
      for (size_t at = 0; at < bytes.size(); at += sizeof(CategoryScore)) {
        CategoryScore positive{};
        std::memcpy(&positive, bytes.data() + at, sizeof(positive));
        const std::vector<float>& others = negatives_.at(positive.label);
        const auto [low, high] = std::equal_range(others.begin(), others.end(), positive.score);
        pairs[2 * size_t(positive.label)] += (low - others.begin()) + 0.5 * (high - low);
        pairs[2 * size_t(positive.label) + 1] += others.size();
      }
    }
    RETURN_IF_ERROR(peers.sum(pairs));
    std::vector<double> areas;
    for (size_t i = 0; i < pairs.size(); i += 2) {
      areas.push_back(pairs[i + 1] > 0 ? pairs[i] / pairs[i + 1] : NAN);
    }
    return areas;
  }

  const TextcatSpec& spec_;
  bool multilabel_;
  std::vector<std::string> labels_;
  std::vector<MatchCounts> by_label_;
  std::vector<CategoryScore> positives_;
  // By label.
  std::vector<std::vector<float>> negatives_;
};

}  // namespace

std::unique_ptr<HeadScorer> MakeCategoryScorer(const HeadSpec& head,
                                               const std::vector<std::string>& labels) {
  return std::make_unique<CategoryScorer>(head, labels);
}

}  // namespace peertrain::trainer
