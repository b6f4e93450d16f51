#include "formats/prediction_writer.h"

#include <nlohmann/json.hpp>

#include "base/status.h"
#include "formats/docbin_builder.h"
#include "io/files.h"
#include "text/unicode.h"

namespace peertrain::trainer {
namespace {

class JsonLinesWriter : public PredictionWriter {
 public:
  JsonLinesWriter(std::unique_ptr<AtomicFile> file, std::vector<std::string> labels)
      : file_(std::move(file)), labels_(std::move(labels)) {}

  absl::Status Add(const TokenizedText& doc, std::span<const Entity> entities) override {
    using Json = nlohmann::ordered_json;
    Json ents = Json::array();
    size_t bytes = 0;
    size_t chars = 0;
    for (const Entity& entity : entities) {
      const TextToken span = {doc.tokens[entity.start].begin, doc.tokens[entity.end - 1].end};
      chars += CountChars(std::string_view(doc.text).substr(bytes, span.begin - bytes));
      bytes = span.begin;
      const std::string text(span.In(doc.text));
      ents.push_back({{"start", chars},
                      {"end", chars + CountChars(text)},
                      {"label", labels_[entity.label]},
                      {"text", text}});
    }
    return file_->Append(Json{{"text", doc.text}, {"ents", std::move(ents)}}.dump() + '\n');
  }

  absl::Status Finish() override { return file_->Commit(); }

 private:
  const std::unique_ptr<AtomicFile> file_;
  const std::vector<std::string> labels_;
};

class DocBinWriter : public PredictionWriter {
 public:
  DocBinWriter(std::unique_ptr<AtomicFile> file, std::vector<std::string> labels)
      : file_(std::move(file)), builder_(std::move(labels)) {}

  absl::Status Add(const TokenizedText& doc, std::span<const Entity> entities) override {
    return builder_.Add(doc, entities);
  }

  absl::Status Finish() override {
    RETURN_IF_ERROR(file_->Append(builder_.Serialize()));
    return file_->Commit();
  }

 private:
  const std::unique_ptr<AtomicFile> file_;
  DocBinBuilder builder_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<PredictionWriter>> PredictionWriter::Open(
    const std::string& path, std::vector<std::string> labels) {
  const std::string extension = LowerExtension(path);
  if (extension != ".jsonl" && extension != ".spacy") {
    return BadInput("cannot tell in which format to write ", path,
                    ". End its name in .jsonl or .spacy.");
  }
  ASSIGN_OR_RETURN(std::unique_ptr<AtomicFile> file, AtomicFile::Create(path));
  if (extension == ".spacy") {
    return std::make_unique<DocBinWriter>(std::move(file), std::move(labels));
  }
  return std::make_unique<JsonLinesWriter>(std::move(file), std::move(labels));
}

}  // namespace peertrain::trainer
