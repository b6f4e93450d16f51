#include "formats/jsonl_writer.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "formats/morphology.h"
#include "text/unicode.h"

namespace peertrain::trainer {
namespace {

// Builds one record.
class JsonLine {
 public:
  explicit JsonLine(const AnnotatedDoc& doc) : doc_(doc), text_(doc.source.text) {
    size_t bytes = 0;
    int32_t chars = 0;
    const auto advance = [&](size_t to) {
      chars += CountChars(text_.substr(bytes, to - bytes));
      bytes = to;
      return chars;
    };
    chars_.reserve(doc.source.tokens.size());
    for (const TextToken& token : doc.source.tokens)
      chars_.push_back({advance(token.begin), advance(token.end)});
  }

  std::string Build() {
    out_ = R"({"text":)";
    AddString(text_);
    if (doc_.source.unknown_spaces) out_ += R"(,"has_unknown_spaces":true)";
    AddEntities();
    AddSentences();
    AddCategories();
    AddTokens();
    out_ += doc_.carried_members;
    out_ += "}\n";
    return std::move(out_);
  }

 private:
  void AddString(std::string_view text) {
    out_ += '"';
    for (const char c : text) {
      if (c == '"' || c == '\\') {
        (out_ += '\\') += c;
      } else if (c == '\n' || c == '\t') {
        out_ += c == '\n' ? "\\n" : "\\t";
      } else if (static_cast<uint8_t>(c) < ' ') {
        absl::StrAppend(&out_, "\\u", absl::Hex(c, absl::kZeroPad4));
      } else {
        out_ += c;
      }
    }
    out_ += '"';
  }

  void AddMember(const char* key, std::string_view text) {
    absl::StrAppend(&out_, ",\"", key, "\":");
    AddString(text);
  }

  void Separate() {
    if (out_.back() != '[' && out_.back() != '{') out_ += ',';
  }

  // Leaves the object open.
  void OpenSpan(TokenRange tokens) {
    Separate();
    absl::StrAppend(&out_, R"({"start":)", chars_[tokens.start].start, R"(,"end":)",
                    chars_[tokens.end - 1].end);
  }

  void AddEntities() {
    const std::vector<Iob>& iob = doc_.iob;
    const auto missing = std::count(iob.begin(), iob.end(), Iob::kMissing);
    if (missing == iob.size() && missing > 0) return;
    out_ += R"(,"ents":[)";
    for (const auto& [range, label] : doc_.entities) {
      const std::vector<TextToken>& tokens = doc_.source.tokens;
      OpenSpan(range);
      AddMember("label", label);
      AddMember("text", TextToken{tokens[range.start].begin, tokens[range.end - 1].end}.In(text_));
      out_ += '}';
    }
    out_ += ']';
    if (missing == 0) return;
    out_ += R"(,"missing":[)";
    for (int32_t start = 0, end = 0; start < iob.size(); start = end + 1) {
      for (end = start; end < iob.size() && iob[end] == Iob::kMissing;) ++end;
      if (end == start) continue;
      OpenSpan({start, end});
      out_ += '}';
    }
    out_ += ']';
  }

  void AddSentences() {
    const std::vector<int32_t>& starts = doc_.sentence_starts;
    if (starts.empty()) return;
    out_ += R"(,"sents":[)";
    for (size_t i = 0; i < starts.size(); ++i) {
      OpenSpan(
          {starts[i], i + 1 < starts.size() ? starts[i + 1] : static_cast<int32_t>(chars_.size())});
      out_ += '}';
    }
    out_ += ']';
  }

  void AddCategories() {
    if (doc_.lists_all_categories) {
      out_ += R"(,"categories":[)";
      for (const auto& [name, value] : doc_.categories) {
        if (value == 0) continue;
        Separate();
        AddString(name);
      }
      out_ += ']';
    } else if (!doc_.categories.empty()) {
      out_ += R"(,"cats":{)";
      for (const auto& [name, value] : doc_.categories) {
        Separate();
        AddString(name);
        char digits[32];
        const std::string_view number(digits, std::to_chars(digits, std::end(digits), value).ptr);
        (out_ += ':') += std::isfinite(value) ? number : "null";
      }
      out_ += '}';
    }
  }

  // The tokenizer's own tokens are left out unless they carry something.
  void AddTokens() {
    if (doc_.cut_by_tokenizer && doc_.tags.empty() && doc_.pos.empty() && doc_.morphs.empty())
      return;
    out_ += R"(,"tokens":[)";
    for (int32_t i = 0; i < chars_.size(); ++i) {
      OpenSpan({i, i + 1});
      absl::StrAppend(&out_, R"(,"id":)", i);
      if (!doc_.tags.empty() && !doc_.tags[i].empty()) AddMember("tag", doc_.tags[i]);
      if (!doc_.pos.empty() && !doc_.pos[i].empty()) AddMember("pos", doc_.pos[i]);
      if (!doc_.morphs.empty() && !doc_.morphs[i].empty()) {
        AddMember("morph", doc_.morphs[i] == kNoFeatures ? std::string_view() : doc_.morphs[i]);
      }
      out_ += '}';
    }
    out_ += ']';
  }

  const AnnotatedDoc& doc_;
  const std::string_view text_;
  // Each token's offsets in code points.
  std::vector<TokenRange> chars_;
  std::string out_;
};

class JsonlWriter : public DocWriter {
 public:
  explicit JsonlWriter(std::unique_ptr<AtomicFile> file) : file_(std::move(file)) {}

  absl::Status Add(const AnnotatedDoc& doc) override {
    return file_->Append(JsonLine(doc).Build());
  }
  absl::Status Finish() override { return file_->Commit(); }

 private:
  const std::unique_ptr<AtomicFile> file_;
};

}  // namespace

std::unique_ptr<DocWriter> MakeJsonlWriter(std::unique_ptr<AtomicFile> file) {
  return std::make_unique<JsonlWriter>(std::move(file));
}

}  // namespace peertrain::trainer
