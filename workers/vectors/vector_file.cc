#include "vectors/vector_file.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <optional>

#include "absl/strings/numbers.h"
#include "base/status.h"
#include "formats/text_source.h"
#include "io/files.h"
#include "io/zlib_stream.h"
#include "text/string_id.h"
#include "text/unicode.h"
#include "vectors/foreign_formats.h"
#include "vectors/npy.h"
#include "vectors/vector_line.h"
#include "vectors/vocab_folder.h"

namespace peertrain::trainer {
namespace {

constexpr size_t kMaxVectorLineBytes = 1 << 20;
constexpr size_t kMaxBinaryWordBytes = 1 << 14;

class VectorFileReader {
 public:
  VectorFileReader(const std::string& path, ByteStream& stream, const RowSink& sink,
                   VectorCatalog& catalog)
      : path_(path), stream_(stream), sink_(sink), catalog_(catalog) {}

  absl::Status Read() {
    absl::Status status = ReadToEnd();
    // A failure of the stream looks like a file that is cut short.
    if (!absl::IsDataLoss(stream_.status()))
      return stream_.status().ok() ? status : stream_.status();
    return status.ok() || stream_.Peek(1).empty() ? Error(stream_.status().message()) : status;
  }

 private:
  struct Note {
    int64_t count = 0;
    std::string first;
  };

  absl::Status ReadToEnd() {
    if (stream_.Peek(kByteOrderMark.size()).starts_with(kByteOrderMark)) {
      stream_.Skip(kByteOrderMark.size());
    }
    const std::string_view start = stream_.Peek(kMaxVectorLineBytes).substr(0, kMaxVectorLineBytes);
    RETURN_IF_ERROR(RefuseForeignFormat(path_, start));
    if (start.find('\n') == std::string_view::npos) line_end_ = '\r';

    ASSIGN_OR_RETURN(const bool has_line, NextLine());
    if (!has_line) return BadInput(path_, " has no vectors: it is empty. Name another file.");
    RETURN_IF_ERROR(ReadShape());
    if (!declared_rows_) {
      catalog_.format = "GloVe";
      RETURN_IF_ERROR(AddLine());
      RETURN_IF_ERROR(ReadText());
    } else {
      is_binary_ = BinaryFollows();
      catalog_.format = is_binary_ ? "word2vec binary" : "word2vec text";
      RETURN_IF_ERROR(is_binary_ ? ReadBinary() : ReadText());
    }
    for (const auto& [kind, note] : notes_) {
      catalog_.warnings.push_back(absl::StrCat(kind, ": ", note.count, ", first at ", note.first));
    }
    if (rows_ > 0) return absl::OkStatus();
    return BadInput(path_, " has no usable vectors",
                    catalog_.warnings.empty() ? "" : ": " + catalog_.warnings.back(), ".");
  }

  std::string Place() const {
    return is_binary_ ? absl::StrCat("vector ", records_ + 1) : absl::StrCat("line ", line_number_);
  }

  template <typename... Parts>
  absl::Status Error(const Parts&... parts) const {
    return BadInput(path_, ", ", Place(), ": ", parts...);
  }

  void AddNote(const char* kind, std::string_view word) {
    Note& note = notes_[kind];
    if (note.count++ == 0) note.first = absl::StrCat(Place(), ", ", Quoted(word));
  }

  // Splits the next line that is neither blank nor a comment. False at the end.
  absl::StatusOr<bool> NextLine() {
    do {
      ++line_number_;
      std::string_view rest;
      size_t end = std::string_view::npos;
      for (bool has_more = true; has_more && end == std::string_view::npos;) {
        const size_t wanted = 2 * rest.size() + 1;
        rest = stream_.Peek(wanted);
        has_more = rest.size() >= wanted;
        end = rest.find(line_end_);
        if (std::min(end, rest.size()) > kMaxVectorLineBytes) {
          return Error("it is over 1 MiB long. Put each word and its numbers on a line.");
        }
      }
      if (rest.empty()) return false;
      line_was_ended_ = end != std::string_view::npos;
      rest = rest.substr(0, end);
      stream_.Skip(rest.size() + line_was_ended_);
      if (rest.find('\0') != std::string_view::npos) {
        return Error("it has a zero byte. Save the file as UTF-8 text, or as word2vec binary.");
      }
      line_.Split(rest);
    } while (line_.is_blank() || line_.IsComment(width_));
    return true;
  }

  // From the first line, which is a header or already a vector.
  absl::Status ReadShape() {
    const std::vector<std::string_view>& fields = line_.fields();
    std::vector<int64_t> sizes;
    for (const std::string_view field : fields) {
      int64_t size = 0;
      if (!absl::SimpleAtoi(std::string(field), &size) || size < 0) break;
      sizes.push_back(size);
    }
    if (fields.size() == 8 && sizes.size() == 6 && line_.NaturalWidth() == 0) {
      return RefuseFloret(path_);
    }
    int64_t width = 0;
    if (fields.size() == 2 && sizes.size() == 2) {
      declared_rows_ = sizes[0];
      width = sizes[1];
    } else {
      width = line_.NaturalWidth();
    }
    if (width == 0) {
      return Error("it is neither a header, `ROWS WIDTH`, nor a word and its numbers. Use spaces ",
                   "or tabs between those, and decimal points.");
    }
    if (width > kMaxVectorWidth) {
      return Error("vectors of ", width, " numbers are over the limit of ", kMaxVectorWidth, ".");
    }
    width_ = static_cast<int>(width);
    return absl::OkStatus();
  }

  // Both of word2vec's formats have the same header.
  bool BinaryFollows() {
    const std::string_view rest = stream_.Peek(kMaxVectorLineBytes).substr(0, kMaxVectorLineBytes);
    line_.Split(rest.substr(0, rest.find(line_end_)));
    if (!line_.is_blank() && line_.NaturalWidth() >= width_) return false;
    const size_t gap = std::min(rest.find(' '), rest.size());
    const std::string_view window = rest.substr(gap, 4096);
    const auto is_control = [](unsigned char c) { return c < '\t' || (c > '\r' && c < ' '); };
    if (std::any_of(window.begin(), window.end(), is_control)) return true;
    // A tiny file may have none by chance.
    return rest.size() < 256 && !IsValidUtf8(window);
  }

  absl::Status AddLine() {
    std::string_view word;
    std::span<const float> numbers;
    if (const absl::Status status = line_.Take(width_, word, numbers); !status.ok()) {
      return Error(status.message(), line_was_ended_ ? ". Mend or remove the line."
                                                     : ". The file may have been cut short.");
    }
    return Add(word, numbers);
  }

  absl::Status ReadText() {
    while (true) {
      ASSIGN_OR_RETURN(const bool has_line, NextLine());
      if (!has_line) break;
      RETURN_IF_ERROR(AddLine());
    }
    // People shorten these files with `head`, and add to them.
    if (declared_rows_ && records_ != *declared_rows_) {
      catalog_.warnings.push_back(
          absl::StrCat("its header says ", *declared_rows_, " vectors, but it has ", records_));
    }
    return absl::OkStatus();
  }

  // Each is a word, a space and floats. Some writers add a newline.
  absl::Status ReadBinary() {
    std::vector<float> numbers(width_);
    const size_t number_bytes = numbers.size() * sizeof(float);
    while (true) {
      const std::string_view rest = stream_.Peek(kMaxBinaryWordBytes + number_bytes);
      const size_t newlines = std::min(rest.find_first_not_of("\r\n"), rest.size());
      stream_.Skip(newlines);
      if (newlines > 0) continue;
      if (rest.empty() && records_ == *declared_rows_) return absl::OkStatus();
      if (records_ == *declared_rows_) {
        return Error("the header says ", records_, " vectors of ", width_,
                     " float32, but more follows. Save the file again.");
      }
      const size_t gap = rest.substr(0, kMaxBinaryWordBytes).find(' ');
      if (gap == std::string_view::npos && rest.size() >= kMaxBinaryWordBytes) {
        return Error("its word does not end. The file is damaged: download it again.");
      }
      if (gap == std::string_view::npos || rest.size() < gap + 1 + number_bytes) {
        return Error("the file ends here, but its header says ", *declared_rows_,
                     " vectors. Download it again.");
      }
      std::memcpy(numbers.data(), rest.data() + gap + 1, number_bytes);
      stream_.Skip(gap + 1 + number_bytes);
      RETURN_IF_ERROR(Add(rest.substr(0, gap), numbers));
    }
  }

  absl::Status Add(std::string_view word, std::span<const float> numbers) {
    if (word.empty() || !IsValidUtf8(word)) {
      // word2vec cuts long words in the middle of a character.
      AddNote("words left out since they are empty or not UTF-8", word);
    } else if (!AllFinite(numbers)) {
      AddNote("words left out for NaN or infinity in their vectors", word);
    } else {
      if (rows_ == kMaxVectorRows) return Error("the limit is ", rows_, " vectors. Keep fewer.");
      RETURN_IF_ERROR(sink_(numbers));
      // As in spaCy, a word's last vector counts.
      if (catalog_.row_of_key.insert_or_assign(StringId(word), rows_++).second) {
        catalog_.words.emplace_back(word);
      } else {
        AddNote("words that come again, and get their last vector", word);
      }
    }
    ++records_;
    return absl::OkStatus();
  }

  const std::string& path_;
  ByteStream& stream_;
  const RowSink& sink_;
  VectorCatalog& catalog_;

  std::optional<int64_t> declared_rows_;
  int width_ = 0;
  bool is_binary_ = false;
  char line_end_ = '\n';

  VectorLine line_;
  int64_t line_number_ = 0;
  bool line_was_ended_ = false;
  // Those read, and those kept.
  int64_t records_ = 0;
  int32_t rows_ = 0;
  std::map<std::string, Note> notes_;
};

}  // namespace

absl::Status ReadVectorFile(const std::string& path, const RowSink& sink, VectorCatalog& catalog) {
  ASSIGN_OR_RETURN(std::unique_ptr<ByteStream> stream, ByteStream::Open(path));
  // Not a TextSource, since the file may be binary, and a word that is not UTF-8 is only left out.
  stream = FromUtf16(Gunzip(std::move(stream), path));
  return VectorFileReader(path, *stream, sink, catalog).Read();
}

}  // namespace peertrain::trainer
