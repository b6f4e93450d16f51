#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "corpus/reference.h"
#include "corpus/seams.h"
#include "io/spilling_bytes.h"
#include "schema/doc.h"

namespace peertrain::trainer {

// Words of a stored document.
struct Piece {
  int32_t doc = 0;
  TokenRange words;

  int32_t size() const { return words.end - words.start; }
  bool operator==(const Piece&) const = default;
};

// Documents by number, packed, and on disk when they are many. Reading a piece takes no longer for
// the length of its document. Several threads may read at once.
class DocStore {
 public:
  // What stays in memory for each document.
  static constexpr int64_t kIndexBytes = sizeof(int64_t) + sizeof(int32_t);

  DocStore() : DocStore(INT64_MAX) {}
  explicit DocStore(int64_t memory_bytes) : bytes_(memory_bytes) {}

  // `seams` has one entry per word.
  absl::Status Add(const Doc& doc, std::span<const Seam> seams, const Reference& reference);

  int64_t size() const { return std::ssize(lengths_); }
  // The words of each document.
  const std::vector<int32_t>& lengths() const { return lengths_; }
  Piece Whole(int64_t doc) const { return {static_cast<int32_t>(doc), {0, lengths_[doc]}}; }
  const SpillingBytes& bytes() const { return bytes_; }

  // With up to `context` of the document's words on either side, which have no annotation.
  absl::StatusOr<Doc> Read(Piece piece, int32_t context = 0) const;
  absl::StatusOr<Reference> ReadReference(int64_t doc) const;
  // As CutAtSeams.
  absl::StatusOr<std::vector<Piece>> Cut(Piece piece, int32_t most) const;

  // Each whole document, in order.
  absl::Status ForEach(absl::FunctionRef<void(const Doc&)> visit) const;

 private:
  friend class CorpusCatalog;
  struct Record;

  absl::StatusOr<Record> Locate(int64_t doc) const;
  template <typename T>
  absl::Status ReadColumn(int64_t offset, TokenRange range, std::vector<T>& values) const;

  SpillingBytes bytes_;
  std::vector<int64_t> offsets_;
  std::vector<int32_t> lengths_;
};

}  // namespace peertrain::trainer
