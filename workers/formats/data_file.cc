#include "formats/data_file.h"

#include "formats/columns_reader.h"
#include "formats/conllu_reader.h"
#include "formats/csv_reader.h"
#include "formats/docbin_reader.h"
#include "formats/fields.h"
#include "formats/json_reader.h"
#include "io/files.h"
#include "io/zlib_stream.h"

namespace peertrain::trainer {
namespace {

class PlainTextReader : public FormatReader {
 public:
  PlainTextReader(TextSource& source, ReadContext& context) : source_(source), context_(context) {}

  absl::StatusOr<bool> Next(AnnotatedDoc& doc) override {
    std::optional<std::string_view> line;
    do {
      context_.line = source_.line();
      line = source_.NextLine();
      if (!line) return false;
    } while (!context_.options.text_only && IsBlank(*line));
    doc.source.text = context_.options.text_only ? *line : Stripped(*line);
    RETURN_IF_ERROR(context_.Tokenize(doc));
    return true;
  }

 private:
  TextSource& source_;
  ReadContext& context_;
};

// What the name promises counts only where the content shows no format. A damaged file then gets
// its format's error, and is not taken for plain text.
Format FormatByName(std::string path) {
  if (LowerExtension(path) == ".gz") path.resize(path.size() - 3);
  const std::string extension = LowerExtension(path);
  if (extension == ".spacy") return Format::kDocBin;
  if (IsAmong(extension, {".json", ".jsonl", ".ndjson"})) return Format::kJson;
  if (extension == ".conllu") return Format::kConllu;
  if (IsAmong(extension, {".conll", ".iob", ".iob2", ".bio", ".biluo"})) return Format::kColumns;
  if (IsAmong(extension, {".csv", ".tsv"})) return Format::kCsv;
  return Format::kPlainText;
}

std::optional<Format> FormatByContent(std::string_view head) {
  if (LooksLikeJson(head)) return Format::kJson;
  if (LooksLikeConllu(head)) return Format::kConllu;
  if (LooksLikeColumns(head)) return Format::kColumns;
  if (LooksLikeCsv(head)) return Format::kCsv;
  return std::nullopt;
}

absl::Status RefuseArchive(std::string_view start, const std::string& path) {
  constexpr std::pair<std::string_view, const char*> kKinds[] = {
      {"PK\3\4", "a zip archive or a spreadsheet"},
      {"\xFD\x37zXZ", "compressed with xz"},
      {"\x28\xB5\x2F\xFD", "compressed with zstd"},
      {"BZh91AY&SY", "compressed with bzip2"},
      {"\x1F\x8B", "compressed twice"},
      {"PAR1\x15", "a Parquet table"}};
  for (const auto& [magic, kind] : kKinds) {
    if (!start.starts_with(magic)) continue;
    return BadInput(path, " is ", kind, ". Unpack it, or save it as CSV or JSON lines.");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<DataFile>> DataFile::Open(ReadContext context,
                                                         std::optional<Format> format) {
  std::unique_ptr<DataFile> self(new DataFile(std::move(context)));
  const std::string& path = self->context_.path;
  ASSIGN_OR_RETURN(std::unique_ptr<ByteStream> bytes, ByteStream::Open(path));
  bytes = Gunzip(std::move(bytes), path);
  constexpr size_t kStartBytes = 256;
  const std::string_view start = bytes->Peek(kStartBytes).substr(0, kStartBytes);
  RETURN_IF_ERROR(bytes->status());
  RETURN_IF_ERROR(RefuseArchive(start, path));
  if (format ? format == Format::kDocBin : LooksLikeDocBin(start)) {
    ASSIGN_OR_RETURN(self->reader_, OpenDocBin(std::move(bytes), self->context_));
  } else {
    RETURN_IF_ERROR(self->OpenText(std::move(bytes), format));
  }
  return self;
}

absl::Status DataFile::OpenText(std::unique_ptr<ByteStream> bytes, std::optional<Format> format) {
  TextSource& source = text_.emplace(std::move(bytes), context_.path);
  const std::string_view head = source.Head();
  if (!format) format = FormatByContent(head);
  if (!format) format = FormatByName(context_.path);
  if (format == Format::kDocBin) {
    const bool empty = head.empty() && source.status().ok();
    return DamagedDocBin(context_.path, empty ? "it is empty" : "it has another format");
  }
  RETURN_IF_ERROR(source.status());
  if (format == Format::kJson) {
    reader_ = OpenJson(source, context_);
  } else if (format == Format::kConllu) {
    reader_ = OpenConllu(source, context_);
  } else if (format == Format::kColumns) {
    reader_ = OpenColumns(source, context_);
  } else if (format == Format::kCsv) {
    ASSIGN_OR_RETURN(reader_, OpenCsv(source, context_));
  } else {
    reader_ = std::make_unique<PlainTextReader>(source, context_);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::optional<AnnotatedDoc>> DataFile::Next() {
  AnnotatedDoc doc;
  const absl::StatusOr<bool> found = reader_->Next(doc);
  // To the reader, a failure of its source looks like a file that is cut short.
  if (text_) RETURN_IF_ERROR(text_->status());
  RETURN_IF_ERROR(found.status());
  if (!*found) return std::nullopt;
  if (context_.options.text_only) {
    doc = {.source = std::move(doc.source),
           .cut_by_tokenizer = doc.cut_by_tokenizer,
           .carried_members = std::move(doc.carried_members)};
    if (!doc.cut_by_tokenizer && !doc.source.unknown_spaces)
      RETURN_IF_ERROR(context_.Tokenize(doc));
  }
  const size_t size = doc.source.tokens.size();
  doc.iob.resize(size, Iob::kMissing);
  for (std::vector<std::string>* values : {&doc.tags, &doc.pos, &doc.morphs}) {
    if (!values->empty()) values->resize(size);
  }
  return doc;
}

}  // namespace peertrain::trainer
