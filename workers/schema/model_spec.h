#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "schema/doc.h"
#include "schema/transformer_spec.h"

namespace peertrain::trainer {

// Static word vectors, as a model reads them.
struct VectorsSpec {
  // 0 for none.
  int width = 0;
  // The word attribute whose value is the key.
  std::string attr = "ORTH";
  // A key's vector in host memory, or null.
  std::function<const float*(uint64_t key)> find;
  const float* last_row = nullptr;
};

// spaCy's MultiHashEmbed and MaxoutWindowEncoder, or a transformer.
struct EncoderSpec {
  // Comes before its layers' names: "" for the pipeline's first tok2vec, else such as "ner.".
  std::string prefix;
  // A table of rows[i] × width for each attribute, in upper case ("ORTH").
  std::vector<std::string> attrs;
  std::vector<int> rows;
  bool static_vectors = false;
  // MultiHashEmbed.v1 gives a word without a vector the table's last, and not zeros.
  bool unknown_takes_last_vector = false;
  int width = 96;
  int depth = 4;
  int window_size = 1;
  int maxout_pieces = 3;
  bool frozen = false;
  // Then there are no tables, the depth above is 0, and the width is the model's.
  std::optional<TransformerSpec> transformer;

  // How far a word's vector looks to either side.
  int margin() const { return depth * window_size; }
};

// spaCy's TransitionBasedParser.
struct NerSpec {
  int hidden_width = 64;
  int hidden_pieces = 2;
  int oracle_cut_size = 100;
  bool use_upper = true;
  // In spaCy's order, with kNoLabel for "U-" and O, which must be among them.
  std::vector<Tag> classes;
};

// spaCy's TextCatBOW.
struct BowSpec {
  int version = 3;
  int ngram_size = 1;
  // Each n-gram's hash picks two of this many slots, a power of two.
  uint32_t length = 1 << 18;
  bool exclusive = true;
  bool has_activation = true;
  // Ascending: the slots that get a row, which are those that training or the loaded weights use.
  // All others stay zero. Before version 3 slots overlap, and all are kept.
  std::vector<uint32_t> slots;

  bool overlaps() const { return version < 3; }
};

struct TextcatSpec {
  // TextCatBOW; TextCatCNN, which is the mean of the words' vectors; and TextCatEnsemble.
  enum class Kind : uint8_t { kBow, kMean, kEnsemble };

  Kind kind = Kind::kBow;
  // Softmax, as opposed to a logistic function for each category.
  bool exclusive = true;
  // Whether spaCy wraps kMean's output layer, as it does from TextCatCNN.v2 on.
  bool resizable = true;
  BowSpec bow;
  // These two bear only on scores.
  double threshold = 0.5;
  std::string positive_label;

  bool has_bow() const { return kind != Kind::kMean; }
};

// spaCy's PretrainCharacters and PretrainVectors: a masked word is told from its context.
struct PretrainingSpec {
  enum class Target : uint8_t { kCharacters, kVectorByCosine, kVectorByDistance };
  static constexpr int kMaxCharacters = 16;

  Target target = Target::kCharacters;
  int hidden_width = 300;
  int hidden_pieces = 3;
  int characters = 4;
  // "[MASK]"
  WordId mask = 0;
};

// The attributes that hold the bytes at a word's two ends, 8 in each. No config can name them.
inline constexpr const char* kEdgeBytesAttrs[] = {"edge bytes", "further edge bytes"};

enum class HeadKind : uint8_t {
  kNer,
  kTagger,
  kMorphologizer,
  kSenter,
  kTextcat,
  kTextcatMultilabel,
  kPretraining
};

// A component's own layers, on top of an encoder.
struct HeadSpec {
  HeadKind kind = HeadKind::kNer;
  // An index into ModelSpec::encoders, or −1 for none.
  int encoder = 0;
  // It knows the first so many of its kind's Labels.
  int labels = 0;
  // Multiplies the gradient that it gives a transformer.
  float grad_factor = 1;
  // Each of these is for its kind alone.
  float label_smoothing = 0;
  // To spaCy, a tag that begins so says what the word is not.
  std::string negative_prefix;
  NerSpec ner;
  TextcatSpec textcat;
  PretrainingSpec pretraining;

  // spaCy's factory, with which its layers' names begin.
  std::string name() const {
    constexpr const char* kNames[] = {
        "ner", "tagger", "morphologizer", "senter", "textcat", "textcat_multilabel", "pretraining"};
    return kNames[static_cast<int>(kind)];
  }
  bool tags_words() const { return kind >= HeadKind::kTagger && kind <= HeadKind::kSenter; }
  bool categorizes() const {
    return kind == HeadKind::kTextcat || kind == HeadKind::kTextcatMultilabel;
  }
  // Requires tags_words().
  WordTask task() const {
    if (kind == HeadKind::kTagger) return kTagTask;
    return kind == HeadKind::kSenter ? kSentenceTask : kMorphTask;
  }

  // For `AllLabels` const or not. kPretraining knows none of what it gets.
  template <typename AllLabels>
  auto& NamesIn(AllLabels& all) const {
    return tags_words() ? all.classes[task()] : categorizes() ? all.categories : all.entities;
  }
};

// All that a pipeline computes.
struct ModelSpec {
  std::vector<EncoderSpec> encoders;
  // In the pipeline's order, and at most one of a kind.
  std::vector<HeadSpec> heads;
  VectorsSpec vectors;

  // Null if there is none.
  const HeadSpec* Find(HeadKind kind) const {
    const auto found = std::find_if(heads.begin(), heads.end(),
                                    [kind](const HeadSpec& head) { return head.kind == kind; });
    return found == heads.end() ? nullptr : &*found;
  }

  // The encoder that is a transformer, of which there is at most one, or −1.
  int transformer_index() const {
    for (size_t i = 0; i < encoders.size(); ++i) {
      if (encoders[i].transformer) return static_cast<int>(i);
    }
    return -1;
  }
  // Null if there is none.
  const TransformerSpec* transformer() const {
    return transformer_index() < 0 ? nullptr : &*encoders[transformer_index()].transformer;
  }

  bool categorizes() const {
    return std::any_of(heads.begin(), heads.end(),
                       [](const HeadSpec& head) { return head.categorizes(); });
  }

  int margin() const {
    int widest = 0;
    for (const EncoderSpec& encoder : encoders) widest = std::max(widest, encoder.margin());
    return widest;
  }

  bool uses_vectors() const {
    const HeadSpec* head = Find(HeadKind::kPretraining);
    return (head != nullptr && head->pretraining.target != PretrainingSpec::Target::kCharacters) ||
           std::any_of(encoders.begin(), encoders.end(),
                       [](const EncoderSpec& encoder) { return encoder.static_vectors; });
  }

  // The columns of the WordTable: each attribute that is read, once.
  std::vector<std::string> attrs() const {
    std::vector<std::string> all;
    const auto add = [&](const std::string& attr) {
      if (std::find(all.begin(), all.end(), attr) == all.end()) all.push_back(attr);
    };
    for (const EncoderSpec& encoder : encoders) {
      for (const std::string& attr : encoder.attrs) add(attr);
      if (encoder.transformer) add("SPACY");
    }
    if (vectors.width > 0) add(vectors.attr);
    for (const HeadSpec& head : heads) {
      if (head.categorizes() && head.textcat.has_bow()) add("ORTH");
      if (head.kind != HeadKind::kPretraining) continue;
      for (const char* attr : kEdgeBytesAttrs) add(attr);
    }
    return all;
  }
  int ColumnOf(const std::string& attr) const {
    const std::vector<std::string> all = attrs();
    return static_cast<int>(std::find(all.begin(), all.end(), attr) - all.begin());
  }
};

struct SpacyTensor {
  std::vector<int64_t> shape;
  std::vector<float> values;
};

// A pipeline's weights in spaCy's shapes, by "layer/name". After an encoder's prefix:
//   embed.<table>/E  vectors/W  mix/W,b  mix.norm/G,b  encode.<layer>/W,b  encode.<layer>.norm/G,b
// After a head's name:
//   an NER's      .reduce/W,b  .lower/W,b,pad  .upper/W,b
//   a tagger's    .output/W,b
//   a textcat's   .bow/W,b  .attention/Q  .hidden/W,b  .hidden.norm/G,b  .output/W,b
using SpacyTensors = std::map<std::string, SpacyTensor>;

}  // namespace peertrain::trainer
