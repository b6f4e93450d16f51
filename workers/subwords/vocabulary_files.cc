#include "subwords/vocabulary_files.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "base/status.h"
#include "io/files.h"
#include "subwords/characters.h"
#include "text/unicode.h"

namespace peertrain::trainer {
namespace {

absl::StatusOr<std::vector<std::string_view>> LinesOf(std::string_view text,
                                                      const std::string& file) {
  // The library would take it for a part of the first token, and so change that token's id.
  if (text.starts_with("\xEF\xBB\xBF")) {
    return BadInput(file, " starts with a byte order mark: save it as UTF-8 without one");
  }
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    const size_t end = std::min(text.find('\n'), text.size() - 1);
    std::string_view line = text.substr(0, end + 1);
    text.remove_prefix(line.size());
    if (line.ends_with('\n')) line.remove_suffix(line.ends_with("\r\n") ? 2 : 1);
    if (!IsValidUtf8(line)) return BadInput(file, ": line ", lines.size() + 1, " is not UTF-8");
    lines.push_back(line);
  }
  return lines;
}

std::vector<std::string> SplitMerge(const std::string& line) { return absl::StrSplit(line, ' '); }

absl::StatusOr<Merge> FindMerge(const std::vector<std::string>& pair,
                                const SubwordIds& vocabulary) {
  if (pair.size() != 2) return BadInput("must be a merge of two tokens");
  const std::string tokens[] = {pair[0], pair[1], pair[0] + pair[1]};
  int32_t ids[3];
  for (int i = 0; i < 3; ++i) {
    const int32_t* id = Find(vocabulary, tokens[i]);
    if (id == nullptr) return BadInput("needs ", Quoted(tokens[i]), ", which the vocabulary lacks");
    ids[i] = *id;
  }
  return Merge{ids[0], ids[1], ids[2]};
}

}  // namespace

SubwordIds ReadJsonVocabulary(const JsonField& object) {
  SubwordIds vocabulary;
  for (const JsonField& entry : object.Members()) vocabulary[entry.key()] = entry.Id();
  if (vocabulary.empty()) object.Refuse("has no tokens");
  return vocabulary;
}

std::vector<Merge> ReadJsonMerges(const JsonField& list, const SubwordIds& vocabulary) {
  if (!list.present()) list.Refuse("is missing");
  std::vector<Merge> merges;
  for (const JsonField& item : list.Items()) {
    std::vector<std::string> pair;
    if (item.is_string()) {
      pair = SplitMerge(item.String());
    } else {
      for (const JsonField& token : item.Items()) pair.push_back(token.String());
    }
    const absl::StatusOr<Merge> merge = FindMerge(pair, vocabulary);
    if (!merge.ok()) {
      item.Refuse(std::string(merge.status().message()));
      break;
    }
    merges.push_back(*merge);
  }
  return merges;
}

absl::StatusOr<SubwordIds> ReadTextVocabulary(std::string_view text, const std::string& file) {
  ASSIGN_OR_RETURN(const std::vector<std::string_view> lines, LinesOf(text, file));
  if (lines.size() > kMaxSubwordId) return BadInput(file, " has over ", kMaxSubwordId, " lines");
  SubwordIds vocabulary;
  int32_t id = 0;
  for (const std::string_view line : lines) {
    vocabulary[std::string(line.substr(0, SkipWhiteSpaceBack(line, line.size())))] = id++;
  }
  return vocabulary;
}

absl::StatusOr<std::vector<Merge>> ReadTextMerges(std::string_view text, const std::string& file,
                                                  const SubwordIds& vocabulary) {
  ASSIGN_OR_RETURN(const std::vector<std::string_view> lines, LinesOf(text, file));
  std::vector<Merge> merges;
  for (size_t i = 0; i < lines.size(); ++i) {
    if (lines[i].starts_with("#version")) continue;
    const absl::StatusOr<Merge> merge = FindMerge(SplitMerge(std::string(lines[i])), vocabulary);
    if (!merge.ok()) return BadInput(file, ": line ", i + 1, " ", merge.status().message());
    merges.push_back(*merge);
  }
  // The library would go on, and cut every word into single bytes.
  if (merges.empty()) return BadInput(file, " has no merges, one to a line ending in LF or CRLF");
  return merges;
}

}  // namespace peertrain::trainer
