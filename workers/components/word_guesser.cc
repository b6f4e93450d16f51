#include "components/word_guesser.h"

#include <algorithm>
#include <cmath>

#include "components/size_buckets.h"

namespace peertrain::trainer {
namespace {

constexpr float kMaskedShare = 0.15f;

Random MaskStream(Random random, size_t place) { return random.Fork("mask").Fork(place); }

// Below 1 for a word that is to be guessed.
float MaskRoll(Random stream, int64_t token) { return stream.Uniform(token) / kMaskedShare; }

}  // namespace

void MaskWords(std::span<const WordId> doc, size_t place, WordId mask, Random random,
               std::vector<WordId>& masked) {
  const Random stream = MaskStream(random, place);
  masked.assign(doc.begin(), doc.end());
  for (int64_t i = 0; i < std::ssize(doc); ++i) {
    const float roll = MaskRoll(stream, i);
    if (roll < 0.8f) {
      masked[i] = mask;
    } else if (roll < 0.9f) {
      masked[i] = doc[stream.Fork("other").Below(i, doc.size())];
    }
  }
}

WordGuesser::WordGuesser(Device& device, Model& model, const ModelSpec& pipeline,
                         const HeadSpec& spec, const WordTable& words)
    : device_(device),
      words_(words),
      spec_(spec.pretraining),
      vectors_(pipeline.vectors),
      key_column_(pipeline.ColumnOf(vectors_.attr)),
      bytes_column_(pipeline.ColumnOf(kEdgeBytesAttrs[0])),
      hidden_(device, model, "pretraining.hidden", pipeline.encoders[spec.encoder].width,
              spec_.hidden_width, spec_.hidden_pieces),
      output_(device, model, "pretraining.output", spec_.hidden_width, outputs(), Constant(0)) {}

bool WordGuesser::AddTarget(WordId word, HeadLayout& layout) const {
  if (guesses_bytes()) {
    for (int i = 0; i < spec_.characters; ++i) {
      const uint64_t bytes = words_.Feature(word, bytes_column_ + i / 8);
      layout.classes.push_back(static_cast<uint8_t>(bytes >> (8 * (i % 8))));
    }
    return true;
  }
  const float* vector = vectors_.find(words_.Feature(word, key_column_));
  const float* end = vector != nullptr ? vector + vectors_.width : nullptr;
  if (std::any_of(vector, end, [](float value) { return value != 0; })) {
    layout.targets.insert(layout.targets.end(), vector, end);
    return true;
  }
  // Zeros have a distance, but no direction.
  if (spec_.target == PretrainingSpec::Target::kVectorByCosine) return false;
  layout.targets.resize(layout.targets.size() + vectors_.width);
  return true;
}

void WordGuesser::PadTargets(int64_t words, HeadLayout& layout) const {
  if (guesses_bytes()) {
    layout.classes.resize(words * spec_.characters, kNoLabel);
  } else {
    layout.targets.resize(words * vectors_.width, NAN);
  }
}

void WordGuesser::LayOut(const DocRows& docs, Random random, HeadLayout& layout) {
  std::vector<int32_t>& rows = layout.masked.indices;
  rows.clear();
  PadTargets(0, layout);
  for (const DocPart& part : docs.parts) {
    const Random stream = MaskStream(random, part.place);
    for (int32_t i = part.begin, row = part.first_row; i < part.end; ++i, ++row) {
      if (MaskRoll(stream, i) < 1 && AddTarget(part.doc->words[i], layout)) rows.push_back(row);
    }
  }
  layout.learns = !rows.empty();
  if (!device_.is_gpu()) return;
  rows.resize(PaddedWords(std::ssize(rows), PaddedRows(docs.rows)), -1);
  PadTargets(std::ssize(rows), layout);
  layout.masked.Sort();
}

void WordGuesser::LayOutBlank(int64_t rows, HeadLayout& layout) const {
  layout.masked = BlankLookups(PaddedRows(rows), 1);
  PadTargets(PaddedRows(rows), layout);
}

void WordGuesser::Upload(const HeadLayout& layout) {
  masked_.Upload(layout.masked);
  bytes_.Upload(layout.classes);
  targets_.Upload(layout.targets, outputs());
}

void WordGuesser::Train(const HeadPass& pass) {
  const Lookups masked = masked_.view();
  const int64_t words = masked.indices.rows;
  const Matrix inputs = inputs_.Resize(words, pass.x.cols);
  device_.Gather(pass.x, masked.indices, {}, inputs);
  const Matrix hidden = hidden_values_.Resize(words, spec_.hidden_width);
  const Dropout dropout =
      Dropout::EachElement(guesses_bytes() ? 0 : pass.dropout, pass.random.Fork("pretraining"));
  hidden_.Forward(pass.params, inputs, {}, dropout, hidden, hidden_saved_);
  const Matrix guesses = guesses_.Resize(words, outputs());
  output_.Forward(pass.params, hidden, guesses);

  if (guesses_bytes()) {
    device_.ClassLoss(bytes_.data(), 0, {guesses.data, words * spec_.characters, kByteValues},
                      pass.loss.NextWrite(), pass.loss.total());
  } else {
    const bool by_cosine = spec_.target == PretrainingSpec::Target::kVectorByCosine;
    device_.TargetLoss(by_cosine ? Distance::kCosine : Distance::kSquared, targets_.view(), guesses,
                       pass.loss.NextWrite(), pass.loss.total());
  }

  const Matrix d_hidden = d_hidden_.Resize(words, hidden.cols);
  output_.Backward(pass.params, hidden, guesses, d_hidden);
  const Matrix d_inputs = d_inputs_.Resize(words, inputs.cols);
  device_.Zero(d_inputs);
  hidden_.Backward(pass.params, hidden_saved_, d_hidden, d_inputs);
  if (pass.write == Write::kOverwrite) device_.Zero(pass.dx);
  device_.GatherBackward(d_inputs, masked, {}, pass.dx);
}

}  // namespace peertrain::trainer
