#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace peertrain::trainer {

// Static word vectors, in memory that all processes of a host share. Thread-safe.
class Vectors {
 public:
  // `source` is a spaCy pipeline, a vocab folder, an installed package's name, or a file of
  // word2vec, GloVe or fastText. A pipeline without vectors gives an empty table.
  static absl::StatusOr<std::shared_ptr<const Vectors>> Load(const std::string& source);
  virtual ~Vectors() = default;

  virtual int64_t rows() const = 0;
  virtual int width() const = 0;
  // Several may share a row.
  virtual int64_t keys() const = 0;
  // The word attribute whose value is the key, such as "ORTH".
  virtual std::string attr() const = 0;
  // Of the content: equal on hosts that have the same vectors.
  virtual uint64_t digest() const = 0;

  // The key's row, or -1.
  virtual int64_t Find(uint64_t key) const = 0;
  virtual const float* Row(int64_t row) const = 0;

  // The files that hold them in a pipeline's vocab/, by name. Valid while this lives.
  virtual std::map<std::string, std::string_view> VocabFiles() const = 0;
  // The keys' strings as far as they are known, for vocab/strings.json. Valid while this lives.
  virtual std::vector<std::string_view> Words() const { return {}; }

  // Such as "word2vec binary".
  virtual std::string format() const { return ""; }
  // Sentences on what was amiss in the source. The same at each start.
  virtual std::vector<std::string> warnings() const { return {}; }
};

}  // namespace peertrain::trainer
