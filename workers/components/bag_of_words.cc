#include "components/bag_of_words.h"

#include <algorithm>
#include <bit>

namespace peertrain::trainer {
namespace {

// MurmurHash64A with seed 0, of whole keys.
class NgramHash {
 public:
  explicit NgramHash(int keys) : hash_(keys * sizeof(uint64_t) * kFactor) {}

  void Add(uint64_t key) { hash_ = (hash_ ^ (Fold(key * kFactor) * kFactor)) * kFactor; }
  uint64_t Get() const { return Fold(Fold(hash_) * kFactor); }

 private:
  static constexpr uint64_t kFactor = 0xC6A4A7935BD1E995;
  static uint64_t Fold(uint64_t x) { return x ^ (x >> 47); }

  uint64_t hash_;
};

// What MurmurHash3 x86_32 comes to for a key of eight bytes.
uint32_t SlotHash(uint64_t key, uint32_t hash) {
  for (const auto half : {static_cast<uint32_t>(key), static_cast<uint32_t>(key >> 32)}) {
    hash ^= std::rotl(half * 0xcc9e2d51U, 15) * 0x1b873593U;
    hash = std::rotl(hash, 13) * 5 + 0xe6546b64U;
  }
  hash ^= sizeof(key);
  hash = (hash ^ (hash >> 16)) * 0x85ebca6bU;
  hash = (hash ^ (hash >> 13)) * 0xc2b2ae35U;
  return hash ^ (hash >> 16);
}

}  // namespace

void AddNgramSlots(const BowSpec& spec, const WordTable& words, int orth, const Doc& doc,
                   int32_t begin, int32_t end, std::vector<int32_t>& slots) {
  for (int32_t first = begin; first < end; ++first) {
    for (int n = 1; n <= spec.ngram_size && first + n <= std::ssize(doc.words); ++n) {
      uint64_t key = words.Feature(doc.words[first], orth);
      if (n > 1) {
        NgramHash hash(n);
        for (int i = 0; i < n; ++i) hash.Add(words.Feature(doc.words[first + i], orth));
        key = hash.Get();
      }
      for (const uint32_t seed : {0, 1}) {
        slots.push_back(static_cast<int32_t>(SlotHash(key, seed) & (spec.length - 1)));
      }
    }
  }
}

BagOfWords::BagOfWords(Device& device, Model& model, const std::string& name, const BowSpec& spec,
                       int labels, const WordTable& words, int orth, ParamOptions table_options)
    : device_(device),
      spec_(spec),
      labels_(labels),
      words_(words),
      orth_(orth),
      table_rows_(spec.overlaps() ? spec.length + labels - 1
                                  : std::max<int64_t>(1, std::ssize(spec.slots))),
      table_(model.Add({name, "W"}, {table_rows_, table_cols()}, Constant(0),
                       spec.overlaps() ? ParamOptions{} : table_options)),
      bias_(model.Add({name, "b"}, {labels}, Constant(0))) {
  if (spec.overlaps()) return;
  row_of_slot_.resize(spec.length, -1);
  for (int32_t row = 0; row < std::ssize(spec.slots); ++row) row_of_slot_[spec.slots[row]] = row;
}

void BagOfWords::LayOut(const DocRows& docs, int64_t padded_docs, HeadLayout& layout) {
  slots_.clear();
  layout.ngram_ranges.clear();
  const auto ngrams = [&] { return static_cast<int32_t>(slots_.size() / kSlotsPerNgram); };
  for (const DocPart& part : docs.parts) {
    layout.ngram_ranges.push_back(ngrams());
    AddNgramSlots(spec_, words_, orth_, *part.doc, part.begin, part.end, slots_);
    layout.ngram_ranges.push_back(ngrams());
  }
  layout.ngram_ranges.resize(2 * padded_docs, ngrams());

  layout.tables.resize(1);
  layout.tables[0].param = table_;
  HostLookups& lookups = layout.tables[0].lookups;
  lookups.per_row = kSlotsPerNgram;
  lookups.indices.clear();
  for (size_t i = 0; i < slots_.size(); i += kSlotsPerNgram) {
    for (int32_t offset = 0; offset < lookups_per_ngram(); ++offset) {
      for (const int32_t slot : {slots_[i], slots_[i + 1]}) {
        lookups.indices.push_back(spec_.overlaps() ? slot + offset : row_of_slot_[slot]);
      }
    }
  }
  if (!device_.is_gpu()) return;
  lookups.indices.resize(docs.rows * spec_.ngram_size * lookups_per_ngram() * kSlotsPerNgram, -1);
}

void BagOfWords::LayOutBlank(int64_t rows, int64_t docs, HeadLayout& layout) const {
  layout.ngram_ranges.resize(2 * docs);
  layout.tables = {
      {.lookups = BlankLookups(rows * spec_.ngram_size * lookups_per_ngram(), kSlotsPerNgram)}};
}

void BagOfWords::Upload(const HeadLayout& layout) {
  lookups_.Upload(layout.tables[0].lookups);
  ranges_.Upload(layout.ngram_ranges, 2);
}

void BagOfWords::Sum(ParamValues& params, Write write, Matrix y) {
  const ConstIndices indices = lookups_.view().indices;
  const Matrix by_ngram = by_ngram_.Resize(indices.rows / lookups_per_ngram(), labels_);
  device_.Gather({params.Values(table_), table_rows_, table_cols()}, indices, {},
                 AsLookedUp(by_ngram));
  device_.Pool({ranges_.view()}, by_ngram, write, y);
}

void BagOfWords::Backward(ParamGradients& params, ConstMatrix dy) {
  const Matrix d_by_ngram = by_ngram_.view();
  device_.Zero(d_by_ngram);
  device_.PoolBackward({ranges_.view()}, {}, {}, dy, d_by_ngram, nullptr);
  device_.GatherBackward(AsLookedUp(d_by_ngram), lookups_.view(), {},
                         {params.Gradient(table_), table_rows_, table_cols()});
  device_.AddColumnSums(dy, params.Gradient(bias_));
  params.Push(table_);
  params.Push(bias_);
}

}  // namespace peertrain::trainer
