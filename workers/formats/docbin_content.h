// What we use of a .spacy file. The format names its words before it spells them, so a file is
// read to its end before its first document; meanwhile a token takes about 4 bytes.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "formats/format_reader.h"
#include "formats/number_queue.h"
#include "io/byte_stream.h"

namespace peertrain::trainer {

// A token's attributes other than its text and head. Many tokens share one.
struct StoredAnnotation {
  // The ids of strings, or 0.
  uint64_t ent_type = 0;
  uint64_t tag = 0;
  uint64_t pos = 0;
  uint64_t morph = 0;
  Iob iob = Iob::kMissing;
  // 1, -1 for no, or 0 for unknown.
  int8_t sent_start = 0;
  bool has_dep = false;

  bool operator==(const StoredAnnotation&) const = default;

  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const StoredAnnotation& a) {
    // The ids are hashes already.
    return Hash::combine(std::move(hash), a.ent_type + 3 * a.tag + 257 * a.pos + 5 * a.morph,
                         static_cast<int>(a.iob) + 8 * a.sent_start + 4096 * a.has_dep);
  }
};

struct DocBinContent {
  // For each token: its index in `words`, its index in `annotations` and, with has_heads, the
  // distance to its head, zigzag-coded.
  NumberQueue tokens;
  bool has_heads = false;
  std::vector<uint64_t> words;
  std::vector<StoredAnnotation> annotations;
  std::vector<bool> spaces;

  // By document. The flags may be fewer.
  std::vector<uint32_t> lengths;
  std::vector<bool> unknown_spaces;

  // For each of the first `docs_with_categories`: their number, and then each one's index in
  // `category_names` and its value's bits, byte-swapped so that 0 and 1 are short.
  NumberQueue categories;
  size_t docs_with_categories = 0;
  std::vector<std::string> category_names;

  // Valid UTF-8, by id.
  absl::flat_hash_map<uint64_t, TokenRange> strings;
  std::string string_bytes;

  // Empty if the file lacks it.
  std::string_view FindString(uint64_t id) const;
};

// `bytes` are compressed.
absl::StatusOr<DocBinContent> LoadDocBin(std::unique_ptr<ByteStream> bytes, ReadContext& context);

absl::Status DamagedDocBin(const std::string& path, const char* how);

}  // namespace peertrain::trainer
