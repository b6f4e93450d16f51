// spaCy's .spacy files.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "formats/annotated_doc.h"

namespace peertrain::trainer {

// The attributes of a token that we use.
struct StoredToken {
  uint64_t orth = 0;
  uint64_t ent_type = 0;
  // Relative to this token.
  int32_t head = 0;
  Iob iob = Iob::kMissing;
  // 1, -1 for no, or 0 for unknown.
  int8_t sent_start = 0;
  bool has_dep = false;
};

// `path` itself if it is a file; else the .spacy files under it, sorted, without hidden ones.
absl::StatusOr<std::vector<std::string>> ListDocBins(const std::string& path);

class DocBin {
 public:
  static absl::StatusOr<DocBin> Read(const std::string& path);

  // The number of documents.
  size_t size() const { return unknown_spaces_.size(); }

  std::span<const StoredToken> tokens(size_t doc) const {
    return std::span(tokens_).subspan(starts_[doc], starts_[doc + 1] - starts_[doc]);
  }

  // The document's text, cut as in the file.
  absl::StatusOr<TokenizedText> Text(size_t doc) const;

  // Null if the file lacks it. Valid UTF-8.
  const std::string* FindString(uint64_t id) const;

  // Bad input that names the file and the document.
  absl::Status DocError(size_t doc, const std::string& problem) const;

 private:
  absl::Status Load();

  std::string path_;
  std::vector<StoredToken> tokens_;
  std::string spaces_;
  // Each document's first token, and then the number of tokens.
  std::vector<size_t> starts_;
  std::vector<bool> unknown_spaces_;
  absl::flat_hash_map<uint64_t, std::string> strings_;
};

}  // namespace peertrain::trainer
