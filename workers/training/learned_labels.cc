#include "training/learned_labels.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "components/bag_of_words.h"
#include "components/spacy_layout.h"
#include "spacy_io/component_cfg.h"
#include "spacy_io/trained_components.h"
#include "training/console.h"

namespace peertrain::trainer {
namespace {

// More are only counted. `peertrain check` lists them all.
constexpr int kMostListedLabels = 24;

const std::vector<int64_t>& CountsFor(const HeadSpec& head, const CorpusSummary& corpus) {
  if (head.tags_words()) return corpus.class_tokens[head.task()];
  return head.categorizes() ? corpus.category_docs : corpus.label_entities;
}

bool HasExamples(const HeadSpec& head, const CorpusSummary& corpus) {
  const std::vector<int64_t>& counts = CountsFor(head, corpus);
  return std::accumulate(counts.begin(), counts.end(), int64_t{0}) > 0;
}

struct AnnotationWords {
  const char* what;
  // Where the formats have it.
  const char* place;
};

AnnotationWords WordsFor(const HeadSpec& head) {
  switch (head.kind) {
    case HeadKind::kNer:
      return {"entities", R"(doc.ents, "spans", "ner_tags" or a column of IOB tags)"};
    case HeadKind::kTagger:
      return {"tags", R"(token.tag_, "tags" or CoNLL-U's XPOS)"};
    case HeadKind::kMorphologizer:
      return {"parts of speech or features", "token.pos_ and token.morph, or CoNLL-U"};
    case HeadKind::kSenter:
      return {"sentence marks", R"(token.is_sent_start, "sents" or CoNLL-U)"};
    default:
      return {"categories", R"(doc.cats, "cats", or a key or column "label")"};
  }
}

// For a head that has nothing to learn from.
std::string Remedy(const HeadSpec& head, const PipelineLayout& layout) {
  for (const Component& component : layout.components) {
    if (component.head < 0 || component.factory != head.name()) continue;
    if (component.origin.dir.empty()) break;
    return absl::StrCat("add ", Quoted(component.name), " to training.frozen_components");
  }
  return absl::StrCat("take the ", head.name(), " out of nlp.pipeline");
}

absl::Status CheckCategories(const HeadSpec& head, const std::vector<std::string>& labels,
                             const CorpusSummary& train) {
  if (train.fractional.docs > 0) {
    return BadInput(train.fractional.first, " has a category that is neither 0 nor 1: round it");
  }
  if (head.kind != HeadKind::kTextcat) return absl::OkStatus();
  if (train.multilabel.docs > 0) {
    return BadInput(train.multilabel.first, " has more than one category, like ",
                    FormatCount(train.multilabel.docs, "document", "documents"),
                    " in all, and a textcat picks one: use textcat_multilabel");
  }
  if (head.labels < 2) {
    return BadInput(
        "there is one category, and a textcat picks among two or more: add the "
        "opposite one, or use textcat_multilabel");
  }
  const std::string& positive = head.textcat.positive_label;
  if (positive.empty() || (head.labels == 2 && (positive == labels[0] || positive == labels[1]))) {
    return absl::OkStatus();
  }
  return BadInput("the textcat's positive_label ", Quoted(positive), " must be one of just two ",
                  "categories, and there are ", head.labels, ", such as ", Quoted(labels[0]));
}

absl::Status CheckLearnable(const HeadSpec& head, const std::vector<std::string>& labels,
                            const CorpusSummary& train) {
  if (head.categorizes()) return CheckCategories(head, labels, train);
  for (const std::string& label : labels) {
    if (head.kind == HeadKind::kMorphologizer) RETURN_IF_ERROR(CheckPartOfSpeech(label));
    const std::string& negative = head.negative_prefix;
    if (!negative.empty() && label.size() > negative.size() && label.starts_with(negative)) {
      return BadInput("the tag ", Quoted(label), " begins with the tagger's neg_prefix, and ",
                      "peertrain cannot learn what a word is not: remove it, or change neg_prefix");
    }
  }
  return absl::OkStatus();
}

absl::Status FindSlots(const StoredCorpus& train, const WordTable& words, HeadSpec& head,
                       const Pipeline& pipeline) {
  const BowSpec& bow = head.textcat.bow;
  const int orth = pipeline.layout.spec.ColumnOf("ORTH");
  std::vector<bool> used(bow.length);
  std::vector<int32_t> slots;
  RETURN_IF_ERROR(train.docs.ForEach([&](const Doc& doc) {
    slots.clear();
    AddNgramSlots(bow, words, orth, doc, 0, static_cast<int32_t>(doc.words.size()), slots);
    for (const int32_t slot : slots) used[slot] = true;
  }));
  KeepSlots(std::move(used), pipeline.tensors, head);
  return absl::OkStatus();
}

void SizeHead(const Config& config, const CorpusSummary& train, HeadSpec& head,
              Pipeline& pipeline) {
  const std::vector<std::string>& given = config.initialize.labels.categories;
  const std::vector<std::string>& names = head.NamesIn(pipeline.labels);
  const auto labels = static_cast<int>(names.size());
  if (head.labels > 0) return AddLabels(labels, head, pipeline);
  head.labels = head.categorizes() && !given.empty() ? static_cast<int>(given.size()) : labels;
  if (head.kind != HeadKind::kNer) return;
  pipeline.moves = MovesFromCounts(names, train.label_tokens);
  head.ner.classes = pipeline.moves.classes;
}

std::string ListLabels(const HeadSpec& head, const Labels& all, const CorpusSummary& train) {
  const std::vector<std::string>& names = head.NamesIn(all);
  const std::vector<int64_t>& counts = CountsFor(head, train);
  if (head.kind == HeadKind::kSenter) {
    return FormatCount(counts[kStartsSentence], "sentence", "sentences");
  }
  if (head.labels > kMostListedLabels) return FormatCount(head.labels, "label", "labels");
  std::vector<std::string> entries;
  entries.reserve(head.labels);
  for (int label = 0; label < head.labels; ++label) {
    entries.push_back(absl::StrCat(names[label], " (", FormatCount(counts[label]), ")"));
  }
  return absl::StrJoin(entries, ", ");
}

void WarnOfUnlearned(const HeadSpec& head, const Pipeline& pipeline, const CorpusSummary& train,
                     const std::string& dev_path) {
  const std::vector<std::string>& names = head.NamesIn(pipeline.labels);
  const auto in_train = std::ssize(CountsFor(head, train));
  const auto list = [&](int64_t begin, int64_t end) {
    const int64_t shown = std::min<int64_t>(end, begin + kMostListedLabels);
    return absl::StrJoin(names.begin() + begin, names.begin() + shown, ", ") +
           (shown < end ? " and " + FormatCount(end - shown) + " more" : "");
  };
  if (head.labels < in_train) {
    PrintWarning("these categories are not learned, since initialize.components lists others: " +
                 list(head.labels, in_train));
  }
  if (in_train < std::ssize(names)) {
    PrintWarning(absl::StrCat(dev_path,
                              " has labels that the training data lacks, which count as missed: ",
                              list(in_train, std::ssize(names))));
  }
}

}  // namespace

absl::Status FitHeads(const Config& config, const StoredCorpus& train, const WordTable& words,
                      Pipeline& pipeline) {
  const CorpusConfig& corpus = config.training.train;
  for (HeadSpec& head : pipeline.layout.spec.heads) {
    if (!HasExamples(head, train)) {
      return BadInput(corpus.path_key, ": ", corpus.path, " has no ", WordsFor(head).what,
                      " to learn from: give them (as ", WordsFor(head).place, "), or ",
                      Remedy(head, pipeline.layout));
    }
    SizeHead(config, train, head, pipeline);
    const absl::Status learnable = CheckLearnable(head, head.NamesIn(pipeline.labels), train);
    if (!learnable.ok()) return BadInput(corpus.path_key, ": ", learnable.message());
    if (head.categorizes() && head.textcat.has_bow() && !head.textcat.bow.overlaps()) {
      RETURN_IF_ERROR(FindSlots(train, words, head, pipeline));
    }
  }
  return absl::OkStatus();
}

void PrintLabels(const Pipeline& pipeline, const CorpusSummary& train, const CorpusSummary& dev,
                 const std::string& dev_path) {
  const std::vector<HeadSpec>& heads = pipeline.layout.spec.heads;
  for (const Component& component : pipeline.layout.components) {
    if (component.head < 0) continue;
    const HeadSpec& head = heads[component.head];
    PrintLine(absl::StrCat("Labels     ", heads.size() > 1 ? component.name + ": " : "",
                           ListLabels(head, pipeline.labels, train)));
    WarnOfUnlearned(head, pipeline, train, dev_path);
    if (!HasExamples(head, dev)) {
      PrintWarning(absl::StrCat(dev_path, " has no ", WordsFor(head).what, ", so ",
                                heads.size() > 1 ? "their scores" : "every score", " will be 0"));
    }
    const std::vector<int64_t>& counts = CountsFor(head, train);
    const auto absent = std::count(counts.begin(), counts.begin() + head.labels, 0);
    if (head.kind == HeadKind::kNer && !component.origin.dir.empty() && absent > 0) {
      PrintWarning(absl::StrCat(
          "the training data has no example of ", absent, " of ", Quoted(component.name),
          "'s labels, so it will forget them: add some, such as those that it predicts itself"));
    }
  }
}

}  // namespace peertrain::trainer
