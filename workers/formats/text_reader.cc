#include "formats/text_reader.h"

#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/status.h"
#include "formats/docbin.h"
#include "formats/line_reader.h"
#include "io/files.h"
#include "text/unicode.h"

namespace peertrain::trainer {
namespace {

using Json = nlohmann::json;
using NextText = absl::StatusOr<std::optional<TokenizedText>>;

class DocBinReader : public TextReader {
 public:
  DocBinReader(std::vector<std::string> paths, Tokenizer& tokenizer)
      : paths_(std::move(paths)), tokenizer_(tokenizer) {}

  NextText Next() override {
    while (next_doc_ == file_.size()) {
      if (next_path_ == paths_.size()) return std::nullopt;
      ASSIGN_OR_RETURN(file_, DocBin::Read(paths_[next_path_++]));
      next_doc_ = 0;
    }
    const size_t doc = next_doc_++;
    ASSIGN_OR_RETURN(TokenizedText out, file_.Text(doc));
    if (out.unknown_spaces) return out;
    absl::StatusOr<std::vector<TextToken>> tokens = tokenizer_.Tokenize(out.text);
    if (!tokens.ok()) return file_.DocError(doc, std::string(tokens.status().message()));
    out.tokens = *std::move(tokens);
    return out;
  }

 private:
  const std::vector<std::string> paths_;
  Tokenizer& tokenizer_;
  size_t next_path_ = 0;
  DocBin file_;
  size_t next_doc_ = 0;
};

absl::StatusOr<std::string> TextOfRecord(const std::string& line) {
  constexpr char kMend[] = R"(. Each line must be one object, such as {"text": "..."}.)";
  if (line.starts_with('[')) {
    return BadInput("it starts a JSON array", kMend, " `jq -c '.[]'` converts one.");
  }
  Json record;
  try {
    record = Json::parse(line);
  } catch (const Json::parse_error& error) {
    return BadInput("it is not valid JSON at byte ", error.byte, kMend);
  } catch (const Json::exception&) {
    return BadInput("it has a number that is out of range", kMend);
  }
  const auto text = record.find("text");
  if (text == record.end()) return BadInput("it has no \"text\"", kMend);
  if (!text->is_string()) return BadInput("its \"text\" is not a string", kMend);
  return text->get<std::string>();
}

class LinesReader : public TextReader {
 public:
  enum class Format { kUnknown, kJson, kPlain };

  LinesReader(LineReader lines, Format format, Tokenizer& tokenizer)
      : lines_(std::move(lines)), format_(format), tokenizer_(tokenizer) {}

  NextText Next() override {
    std::optional<std::string> line;
    do {
      ASSIGN_OR_RETURN(line, lines_.Next());
      if (!line) return std::nullopt;
    } while (format_ == Format::kJson && AllChars(*line, IsSpace));
    if (format_ == Format::kUnknown && !AllChars(*line, IsSpace)) {
      format_ = TextOfRecord(*line).ok() ? Format::kJson : Format::kPlain;
    }
    NextText doc = Parse(*std::move(line));
    if (!doc.ok()) return lines_.LineError(std::string(doc.status().message()));
    return doc;
  }

 private:
  NextText Parse(std::string line) {
    TokenizedText doc = {.text = std::move(line)};
    if (format_ == Format::kJson) {
      ASSIGN_OR_RETURN(doc.text, TextOfRecord(doc.text));
    }
    ASSIGN_OR_RETURN(doc.tokens, tokenizer_.Tokenize(doc.text));
    return doc;
  }

  LineReader lines_;
  Format format_;
  Tokenizer& tokenizer_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<TextReader>> TextReader::Open(const std::string& path,
                                                             Tokenizer& tokenizer) {
  const std::string extension = LowerExtension(path);
  std::error_code ignored;
  if (extension == ".spacy" || std::filesystem::is_directory(path, ignored)) {
    ASSIGN_OR_RETURN(std::vector<std::string> paths, ListDocBins(path));
    return std::make_unique<DocBinReader>(std::move(paths), tokenizer);
  }
  ASSIGN_OR_RETURN(LineReader lines, LineReader::Open(path));
  for (const char* table : {".csv", ".tsv", ".conll", ".conllu", ".iob"}) {
    if (extension != table) continue;
    return BadInput(path, " is a table, by its name. Give .spacy or .jsonl, or name it .txt if ",
                    "each whole line is a document.");
  }
  const bool json = extension == ".jsonl" || extension == ".ndjson" || extension == ".json";
  return std::make_unique<LinesReader>(
      std::move(lines), json ? LinesReader::Format::kJson : LinesReader::Format::kUnknown,
      tokenizer);
}

}  // namespace peertrain::trainer
