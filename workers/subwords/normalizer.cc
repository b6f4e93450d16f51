#include "subwords/normalizer.h"

#include <utf8proc.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/strings/ascii.h"
#include "subwords/characters.h"
#include "text/unicode.h"

namespace peertrain::trainer {
namespace {

using Origin = NormalizedText::Origin;

const utf8proc_property_t& PropertyOf(char32_t c) {
  return *utf8proc_get_property(static_cast<int32_t>(c));
}

bool IsCleanedAway(char32_t c) {
  if (c < 0x80) return absl::ascii_iscntrl(c) && c != '\t' && c != '\n' && c != '\r';
  const auto category = PropertyOf(c).category;
  return c == 0xFFFD || category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_CF ||
         category == UTF8PROC_CATEGORY_CO;
}

bool IsChinese(char32_t c) {
  // The library starts Extension E at 0x2B920, not at 0x2B820.
  static constexpr std::pair<char32_t, char32_t> kBlocks[] = {
      {0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},  {0x20000, 0x2A6DF},
      {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF}, {0x2F800, 0x2FA1F}};
  for (const auto& [first, last] : kBlocks) {
    if (c <= last) return c >= first;
  }
  return false;
}

// Strips accents and lowers the case of the characters that it is given.
class CharFolder {
 public:
  CharFolder(const NormalizerOptions& options, size_t bytes) : options_(options) {
    result_.text.reserve(bytes);
    result_.origins.reserve(bytes);
  }

  void Add(char32_t c, Origin origin) {
    if (c < 0x80 || !options_.strip_accents) {
      FlushMarks();
      Write(c, origin);
      return;
    }
    // No canonical decomposition is longer.
    utf8proc_int32_t parts[4];
    const auto count = utf8proc_decompose_char(static_cast<int32_t>(c), parts, std::size(parts),
                                               UTF8PROC_DECOMPOSE, nullptr);
    for (int i = 0; i < std::min(count, std::ssize(parts)); ++i) {
      const auto part = static_cast<char32_t>(parts[i]);
      const int order = PropertyOf(part).combining_class;
      if (order == 0) {
        FlushMarks();
        WriteUnlessAccent(part, origin);
        continue;
      }
      marks_.push_back({.c = part, .order = order, .starts_char = i == 0});
      if (i == 0) mark_origins_.push_back(origin);
    }
  }

  NormalizedText Finish() {
    FlushMarks();
    return std::move(result_);
  }

 private:
  struct Mark {
    char32_t c = 0;
    int order = 0;
    bool starts_char = false;
  };

  // NFD sorts each run of combining marks, and the library leaves their origins unsorted.
  void FlushMarks() {
    if (marks_.empty()) return;
    std::stable_sort(marks_.begin(), marks_.end(),
                     [](const Mark& a, const Mark& b) { return a.order < b.order; });
    size_t next = 0;
    for (const Mark& mark : marks_) {
      WriteUnlessAccent(mark.c, mark.starts_char ? mark_origins_[next++] : last_origin_);
    }
    marks_.clear();
    mark_origins_.clear();
  }

  void WriteUnlessAccent(char32_t c, Origin origin) {
    last_origin_ = origin;
    if (PropertyOf(c).category != UTF8PROC_CATEGORY_MN) Write(c, origin);
  }

  void Write(char32_t c, Origin origin) {
    last_origin_ = origin;
    std::string& text = result_.text;
    if (!options_.lowercase) {
      AppendChar(c, text);
    } else if (c < 0x80) {
      text.push_back(absl::ascii_tolower(c));
    } else if (c == U'\u0130') {
      text += "i\u0307";
    } else {
      AppendChar(utf8proc_tolower(static_cast<int32_t>(c)), text);
    }
    while (result_.origins.size() < text.size()) result_.origins.push_back(origin);
  }

  NormalizerOptions options_;
  NormalizedText result_;
  std::vector<Mark> marks_;
  std::vector<Origin> mark_origins_;
  Origin last_origin_;
};

}  // namespace

NormalizedText Normalize(std::string_view text, const NormalizerOptions& options) {
  CharFolder folder(options, text.size());
  for (size_t offset = 0; offset < text.size();) {
    const auto begin = static_cast<int32_t>(offset);
    char32_t c = NextChar(text, offset);
    const Origin origin{begin, static_cast<int32_t>(offset)};
    if (options.clean_text) {
      if (IsCleanedAway(c)) continue;
      if (IsWhiteSpace(c)) c = ' ';
    }
    const bool stands_alone = options.chinese_chars && IsChinese(c);
    if (stands_alone) folder.Add(' ', origin);
    folder.Add(c, origin);
    if (stands_alone) folder.Add(' ', origin);
  }
  return folder.Finish();
}

}  // namespace peertrain::trainer
