#include "formats/docbin_reader.h"

#include <bit>

#include "formats/text_source.h"
#include "io/files.h"
#include "text/unicode.h"

namespace peertrain::trainer {
namespace {

class DocBinReader : public FormatReader {
 public:
  DocBinReader(DocBinContent content, ReadContext& context)
      : file_(std::move(content)), context_(context) {
    words_.reserve(file_.words.size());
    for (const uint64_t id : file_.words) words_.push_back(file_.FindString(id));
  }

  absl::StatusOr<bool> Next(AnnotatedDoc& doc) override {
    const size_t index = context_.document;
    if (index == file_.lengths.size()) return false;
    ++context_.document;
    doc.source.unknown_spaces = index < file_.unknown_spaces.size() && file_.unknown_spaces[index];
    RETURN_IF_ERROR(ReadTokens(file_.lengths[index], doc));
    if (context_.options.text_only) return true;
    RETURN_IF_ERROR(ReadAnnotation(doc));
    RETURN_IF_ERROR(ReadSentences(doc));
    if (index < file_.docs_with_categories) ReadCategories(doc);
    return true;
  }

  int64_t HeldBytes() const override {
    constexpr int64_t kBytesPerString = 80;
    return file_.tokens.bytes() + file_.categories.bytes() + file_.spaces.size() / 8 +
           file_.string_bytes.size() + file_.strings.size() * kBytesPerString;
  }

 private:
  struct Token {
    uint32_t annotation = 0;
    // Relative to this token.
    int32_t head = 0;
  };

  const StoredAnnotation& AnnotationOf(size_t token) const {
    return file_.annotations[tokens_[token].annotation];
  }

  [[gnu::flatten]] absl::Status ReadTokens(size_t size, AnnotatedDoc& doc) {
    tokens_.assign(size, {});
    doc.source.tokens.reserve(size);
    for (Token& token : tokens_) {
      const std::string_view word = words_[file_.tokens.Pop()];
      token.annotation = file_.tokens.Pop();
      if (file_.has_heads) {
        const uint32_t zigzag = file_.tokens.Pop();
        token.head = static_cast<int32_t>(zigzag >> 1 ^ -(zigzag & 1));
      }
      if (word.empty()) {
        return context_.Error("the file lacks the text of token ", doc.source.tokens.size() + 1,
                              ". Make the file anew.");
      }
      AppendWord(doc.source, word, file_.spaces[next_token_++] || doc.source.unknown_spaces);
      if (doc.source.text.size() > kMaxDocBytes) break;
    }
    return context_.CheckSize(doc.source);
  }

  absl::Status ReadAnnotation(AnnotatedDoc& doc) const {
    const auto size = static_cast<int32_t>(tokens_.size());
    doc.iob.resize(size);
    for (int32_t i = 0; i < size; ++i) {
      const auto error = [&](const char* problem) {
        return context_.Error("token ", i + 1, ", ",
                              Quoted(doc.source.tokens[i].In(doc.source.text)), ", ", problem);
      };
      bool complete = true;
      const auto find = [&](uint64_t id) {
        const std::string_view text = file_.FindString(id);
        complete &= !text.empty();
        return text;
      };
      const auto set = [&](std::vector<std::string>& values, uint64_t id) {
        if (id == 0) return;
        values.resize(size);
        values[i] = find(id);
      };
      const StoredAnnotation& token = AnnotationOf(i);
      doc.iob[i] = token.iob;
      if (token.iob == Iob::kInvalid) return error("has an invalid ENT_IOB. Make the file anew.");
      if (token.iob == Iob::kInside) {
        if (doc.entities.empty() || doc.entities.back().tokens.end != i) {
          return error("is inside an entity that never began. Tag it B instead of I.");
        }
        ++doc.entities.back().tokens.end;
      } else if (token.iob == Iob::kBegin && token.ent_type != 0) {
        doc.entities.push_back({{i, i + 1}, std::string(find(token.ent_type))});
      }
      set(doc.tags, token.tag);
      set(doc.pos, token.pos);
      set(doc.morphs, token.morph);
      if (!complete) return error("has a label that the file lacks. Make the file anew.");
    }
    return absl::OkStatus();
  }

  // Marks the leftmost descendant of each root. Requires heads within the document.
  std::vector<bool> StartsFromTree() const {
    std::vector<bool> starts(tokens_.size());
    std::vector<bool> visited(tokens_.size());
    for (size_t leftmost = 0; leftmost < tokens_.size(); ++leftmost) {
      for (size_t i = leftmost; !visited[i]; i += tokens_[i].head) {
        visited[i] = true;
        if (tokens_[i].head == 0 && AnnotationOf(i).has_dep) starts[leftmost] = true;
      }
    }
    return starts;
  }

  absl::Status ReadSentences(AnnotatedDoc& doc) const {
    const auto size = static_cast<int32_t>(tokens_.size());
    bool parsed = false;
    bool marked = size == 1;
    for (int32_t i = 0; i < size; ++i) {
      if (tokens_[i].head < -i || tokens_[i].head >= size - i) {
        return context_.Error("the head of token ", i + 1, " is outside it. Correct the parse.");
      }
      parsed |= AnnotationOf(i).has_dep;
      marked |= i > 0 && AnnotationOf(i).sent_start != 0;
    }
    if (!parsed && !marked) return absl::OkStatus();
    const std::vector<bool> starts = parsed ? StartsFromTree() : std::vector<bool>();
    for (int32_t i = 0; i < size; ++i) {
      if (i == 0 || (parsed ? starts[i] : AnnotationOf(i).sent_start == 1)) {
        doc.sentence_starts.push_back(i);
      }
    }
    return absl::OkStatus();
  }

  void ReadCategories(AnnotatedDoc& doc) {
    doc.categories.resize(file_.categories.Pop());
    for (auto& [name, value] : doc.categories) {
      name = file_.category_names[file_.categories.Pop()];
      value = std::bit_cast<float>(__builtin_bswap32(file_.categories.Pop()));
    }
  }

  DocBinContent file_;
  ReadContext& context_;
  std::vector<std::string_view> words_;
  size_t next_token_ = 0;
  // Of the current document.
  std::vector<Token> tokens_;
};

}  // namespace

bool LooksLikeDocBin(std::string_view start) {
  if (start.size() < 2 || start[0] != 'x') return false;
  if (('x' << 8 | static_cast<uint8_t>(start[1])) % 31 != 0) return false;
  // "x^2" has a zlib header too.
  return !IsValidUtf8(WholeChars(start)) || start.find('\0') != std::string_view::npos;
}

absl::StatusOr<std::unique_ptr<FormatReader>> OpenDocBin(std::unique_ptr<ByteStream> bytes,
                                                         ReadContext& context) {
  ASSIGN_OR_RETURN(DocBinContent content, LoadDocBin(std::move(bytes), context));
  return std::make_unique<DocBinReader>(std::move(content), context);
}

}  // namespace peertrain::trainer
