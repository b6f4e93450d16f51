#include "formats/doc_reader.h"

#include "base/status.h"
#include "formats/docbin.h"
#include "io/files.h"

namespace peertrain::trainer {
namespace {

// Marks the leftmost descendant of each root. Requires heads within the document.
std::vector<bool> StartsFromTree(std::span<const StoredToken> tokens) {
  std::vector<bool> starts(tokens.size());
  std::vector<bool> visited(tokens.size());
  for (size_t leftmost = 0; leftmost < tokens.size(); ++leftmost) {
    for (size_t i = leftmost; !visited[i]; i += tokens[i].head) {
      visited[i] = true;
      if (tokens[i].head == 0 && tokens[i].has_dep) starts[leftmost] = true;
    }
  }
  return starts;
}

absl::StatusOr<AnnotatedDoc> ReadEntities(const DocBin& file, size_t doc) {
  AnnotatedDoc gold;
  ASSIGN_OR_RETURN(gold.source, file.Text(doc));
  const std::span<const StoredToken> tokens = file.tokens(doc);
  const auto error = [&](int32_t i, const char* problem) {
    return file.DocError(
        doc, absl::StrCat("token ", i + 1, ", ", Quoted(gold.source.tokens[i].In(gold.source.text)),
                          ", ", problem));
  };
  gold.iob.resize(tokens.size());
  for (int32_t i = 0; i < tokens.size(); ++i) {
    const Iob iob = gold.iob[i] = tokens[i].iob;
    if (iob == Iob::kInvalid) return error(i, "has an invalid ENT_IOB. Make the file anew.");
    if (iob == Iob::kInside) {
      if (gold.entities.empty() || gold.entities.back().tokens.end != i) {
        return error(i, "is inside an entity that never began. Tag it B instead of I.");
      }
      ++gold.entities.back().tokens.end;
    } else if (iob == Iob::kBegin && tokens[i].ent_type != 0) {
      const std::string* label = file.FindString(tokens[i].ent_type);
      if (label == nullptr) return error(i, "has a label that the file lacks. Make the file anew.");
      gold.entities.push_back({{i, i + 1}, *label});
    }
  }
  return gold;
}

absl::StatusOr<std::vector<int32_t>> ReadSentences(const DocBin& file, size_t doc) {
  const std::span<const StoredToken> tokens = file.tokens(doc);
  const auto size = static_cast<int32_t>(tokens.size());
  std::vector<bool> starts(size);
  bool parsed = false;
  bool marked = size == 1;
  for (int32_t i = 0; i < size; ++i) {
    if (tokens[i].head < -i || tokens[i].head >= size - i) {
      return file.DocError(
          doc, absl::StrCat("the head of token ", i + 1, " is outside it. Correct the parse."));
    }
    parsed |= tokens[i].has_dep;
    marked |= i > 0 && tokens[i].sent_start != 0;
    starts[i] = tokens[i].sent_start == 1;
  }
  std::vector<int32_t> sentences;
  if (!parsed && !marked) return sentences;
  if (parsed) starts = StartsFromTree(tokens);
  for (int32_t i = 0; i < size; ++i) {
    if (i == 0 || starts[i]) sentences.push_back(i);
  }
  return sentences;
}

class DocBinDocs : public DocReader {
 public:
  explicit DocBinDocs(std::vector<std::string> paths) : paths_(std::move(paths)) {}

  absl::StatusOr<std::optional<AnnotatedDoc>> Next() override {
    while (next_doc_ == file_.size()) {
      if (next_path_ == paths_.size()) return std::nullopt;
      ASSIGN_OR_RETURN(file_, DocBin::Read(paths_[next_path_++]));
      next_doc_ = 0;
    }
    ASSIGN_OR_RETURN(AnnotatedDoc doc, ReadEntities(file_, next_doc_));
    ASSIGN_OR_RETURN(doc.sentence_starts, ReadSentences(file_, next_doc_++));
    return doc;
  }

  std::string Place() const override {
    return absl::StrCat(paths_[next_path_ - 1], ", document ", next_doc_);
  }
  std::vector<std::string> Warnings() const override { return {}; }

 private:
  const std::vector<std::string> paths_;
  size_t next_path_ = 0;
  DocBin file_;
  size_t next_doc_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<DocReader>> DocReader::Open(const std::string& path, Tokenizer&) {
  ASSIGN_OR_RETURN(std::vector<std::string> paths, ListDocBins(path));
  return std::make_unique<DocBinDocs>(std::move(paths));
}

}  // namespace peertrain::trainer
