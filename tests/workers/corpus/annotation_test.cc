#include <set>

#include "corpus/word_classes.h"
#include "given_docs.h"

namespace peertrain::trainer {
namespace {

using Classes = std::vector<int16_t>;
using Counts = std::vector<int64_t>;
using Names = std::vector<std::string>;

constexpr CorpusOptions kAllButEntities = {
    .entities = false, .classes = {true, true, true}, .categories = true};

AnnotatedDoc TwoSentences() {
  AnnotatedDoc doc = DocOf("Ada ran Bo sat");
  doc.tags = {"N", "V", "N", ""};
  doc.pos = {"PROPN", "VERB", "", ""};
  doc.morphs = {"", "Tense=Past", "_", ""};
  doc.sentence_starts = {0, 2};
  doc.categories = {{"sport", 1}, {"art", 0}};
  doc.iob = {Iob::kBegin, Iob::kOutside, Iob::kOutside, Iob::kOutside};
  doc.entities = {{{0, 1}, "PER"}};
  return doc;
}

TEST_CASE("A morphologizer's label sorts the part of speech among the features") {
  CHECK(MorphLabel("Case=Nom|Person=1", "PRON") == "Case=Nom|POS=PRON|Person=1");
  CHECK(MorphLabel("_", "X") == "POS=X");
  CHECK(MorphLabel("", "X") == "POS=X");
  CHECK(MorphLabel("_", "") == "_");
  CHECK(MorphLabel("", "").empty());
}

TEST_CASE_METHOD(GivenCorpus, "Only the annotation that is wanted is kept") {
  const Corpus corpus = Read({TwoSentences(), DocOf("bare")}, kAllButEntities);
  const Doc doc = corpus.docs[0];
  CHECK(doc.gold.empty());
  CHECK(labels.entities.empty());
  CHECK(doc.classes[kTagTask] == Classes{0, 1, 0, kNoLabel});
  CHECK(doc.classes[kMorphTask] == Classes{0, 1, 2, kNoLabel});
  CHECK(doc.classes[kSentenceTask] == Classes{1, 0, 1, 0});
  CHECK(doc.categories == std::vector<CategoryValue>{{0, 1}, {1, 0}});
  CHECK(labels.classes[kMorphTask] == Names{"POS=PROPN", "POS=VERB|Tense=Past", "_"});
  CHECK(corpus.class_tokens[kTagTask] == Counts{2, 1});
  CHECK(corpus.category_docs == Counts{1, 0});
  CHECK(corpus.docs[1].classes == ByWordTask<Classes>{});
  CHECK(corpus.losses.Describe() ==
        Names{"1 document without tags", "1 document without parts of speech or features",
              "1 document without sentence marks", "1 document without categories"});

  labels = {};
  const Corpus entities = Read({TwoSentences()}, {});
  CHECK(entities.docs[0].classes == ByWordTask<Classes>{});
  CHECK(labels.classes[kTagTask].empty());
  CHECK(labels.categories.empty());
  CHECK(entities.losses.Describe().empty());
}

TEST_CASE_METHOD(GivenCorpus, "A word takes a class only if the tokens that it overlaps agree") {
  AnnotatedDoc doc = DocOf("sun|set in|to  go,");
  doc.tags = {"N", "N", "P", "T", "V"};
  const Corpus corpus = Read({doc}, kAllButEntities);
  // sunset, into, a space, go, and the comma.
  CHECK(corpus.docs[0].classes[kTagTask] == Classes{0, kNoLabel, kNoLabel, 3, 3});
  CHECK(corpus.references[0].classes[kTagTask] == Classes{0, 0, 1, 2, 3});
}

TEST_CASE_METHOD(GivenCorpus, "Sentences keep all of their document's annotation") {
  CorpusOptions options = kAllButEntities;
  options.gold_preproc = true;
  const Corpus corpus = Read({TwoSentences()}, options);
  const Doc second = corpus.docs[1];
  CHECK(second.classes == ByWordTask<Classes>{{{0, kNoLabel}, {2, kNoLabel}, {1, 0}}});
  CHECK(second.categories.size() == 2);
}

TEST_CASE_METHOD(GivenCorpus, "Categories that are not one of a kind are counted, with a place") {
  std::vector<AnnotatedDoc> docs(4, TwoSentences());
  docs[1].categories = docs[3].categories = {{"sport", 1}, {"art", 1}};
  docs[2].categories = {{"art", 0.5}};
  const Corpus corpus = Read(docs, kAllButEntities);
  CHECK(corpus.multilabel.docs == 2);
  CHECK(corpus.multilabel.first == "document 2");
  CHECK(corpus.fractional.docs == 1);
  CHECK(corpus.fractional.first == "document 3");
}

TEST_CASE_METHOD(GivenCorpus, "The digest covers each kind of annotation") {
  std::vector<AnnotatedDoc> docs(6, TwoSentences());
  docs[1].tags[1] = "X";
  docs[2].pos[0] = "NOUN";
  docs[3].sentence_starts = {0, 1};
  docs[4].categories[1].second = 1;
  docs[5].lists_all_categories = true;
  std::set<uint64_t> digests;
  for (const AnnotatedDoc& doc : docs) {
    labels = {};
    digests.insert(Read({doc}, kAllButEntities).digest);
  }
  CHECK(digests.size() == docs.size());
}

TEST_CASE_METHOD(GivenCorpus, "The reader's warnings are among the losses") {
  GivenDocs reader({TwoSentences()});
  reader.warnings = {"2 spans overlap"};
  CHECK(test::Unwrap(ReadCorpus(reader, {}, tokenizer, lexicon, labels)).losses.Describe() ==
        reader.warnings);
}

}  // namespace
}  // namespace peertrain::trainer
