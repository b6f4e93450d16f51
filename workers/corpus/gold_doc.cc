#include "corpus/gold_doc.h"

#include <algorithm>

#include "base/status.h"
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

}  // namespace

absl::StatusOr<GoldDoc> ReadGoldDoc(const DocBin& file, size_t doc) {
  GoldDoc gold;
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
      gold.entities.push_back({{i, i + 1}, label});
    }
  }
  return gold;
}

absl::StatusOr<std::vector<TokenRange>> ReadSentences(const DocBin& file, size_t doc) {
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
  std::vector<TokenRange> sentences;
  if (!parsed && !marked) return sentences;
  if (parsed) starts = StartsFromTree(tokens);
  for (int32_t i = 0; i < size; ++i) {
    if (i == 0 || starts[i]) sentences.push_back({i, i});
    ++sentences.back().end;
  }
  return sentences;
}

GoldDoc Slice(const GoldDoc& doc, TokenRange part) {
  const std::vector<TextToken>& tokens = doc.source.tokens;
  const uint32_t begin = tokens[part.start].begin;
  const size_t end = part.end < tokens.size() ? tokens[part.end].begin : doc.source.text.size();
  // As in spaCy, a part counts as having known spaces even where the whole does not.
  GoldDoc out = {.source = {.text = doc.source.text.substr(begin, end - begin)},
                 .iob = {doc.iob.begin() + part.start, doc.iob.begin() + part.end}};
  for (int32_t i = part.start; i < part.end; ++i) {
    out.source.tokens.push_back({tokens[i].begin - begin, tokens[i].end - begin});
  }
  const int32_t size = part.end - part.start;
  auto entity =
      std::partition_point(doc.entities.begin(), doc.entities.end(),
                           [&](const GoldEntity& other) { return other.tokens.end <= part.start; });
  for (; entity != doc.entities.end() && entity->tokens.start < part.end; ++entity) {
    const TokenRange range = {entity->tokens.start - part.start, entity->tokens.end - part.start};
    if (range.start >= 0 && range.end <= size) {
      out.entities.push_back({range, entity->label});
    } else {
      std::fill(out.iob.begin() + std::max(range.start, 0),
                out.iob.begin() + std::min(range.end, size), Iob::kMissing);
    }
  }
  return out;
}

}  // namespace peertrain::trainer
