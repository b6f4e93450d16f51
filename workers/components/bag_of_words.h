#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "components/head.h"
#include "schema/model_spec.h"

namespace peertrain::trainer {

// Appends the two slots of each n-gram that starts in tokens [begin, end) of the doc. `orth` is
// that attribute's column of `words`.
void AddNgramSlots(const BowSpec& spec, const WordTable& words, int orth, const Doc& doc,
                   int32_t begin, int32_t end, std::vector<int32_t>& slots);

// spaCy's extract_ngrams and SparseLinear: y[doc] = b + the rows of W that its n-grams pick.
//
// spaCy's table is mostly zeros that no word ever picks, 20 million for 77 categories. Only
// BowSpec::slots have a row here, which changes no result. Before version 3 a slot's row is the
// values that follow it in a flat table, so each value is looked up as a row of its own.
class BagOfWords {
 public:
  BagOfWords(Device& device, Model& model, const std::string& name, const BowSpec& spec, int labels,
             const WordTable& words, int orth, ParamOptions table_options);

  // Fills in the layout's table and ngram_ranges, padded to `padded_docs`.
  void LayOut(const DocRows& docs, int64_t padded_docs, HeadLayout& layout);
  void LayOutBlank(int64_t rows, int64_t docs, HeadLayout& layout) const;
  void Upload(const HeadLayout& layout);

  // y without b.
  void Sum(ParamValues& params, Write write, Matrix y);
  const float* Bias(ParamValues& params) const { return params.Values(bias_); }
  void Backward(ParamGradients& params, ConstMatrix dy);

 private:
  static constexpr int kSlotsPerNgram = 2;

  // Of the table, and of the lookups that make up one n-gram's scores.
  int64_t table_cols() const { return spec_.overlaps() ? 1 : labels_; }
  int64_t lookups_per_ngram() const { return labels_ / table_cols(); }
  Matrix AsLookedUp(Matrix by_ngram) const {
    return {by_ngram.data, by_ngram.rows * lookups_per_ngram(), table_cols()};
  }

  Device& device_;
  BowSpec spec_;
  int labels_;
  const WordTable& words_;
  int orth_;
  int64_t table_rows_;
  Param table_;
  Param bias_;
  // Its row, or −1.
  std::vector<int32_t> row_of_slot_;

  std::vector<int32_t> slots_;
  LookupBuffer lookups_{device_};
  Buffer<int32_t> ranges_{device_};
  // Backward overwrites it with its gradient.
  Buffer<float> by_ngram_{device_};
};

}  // namespace peertrain::trainer
