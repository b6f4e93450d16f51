#pragma once

#include <memory>
#include <optional>

#include "formats/format_reader.h"
#include "formats/text_source.h"

namespace peertrain::trainer {

enum class Format : uint8_t { kDocBin, kJson, kConllu, kColumns, kCsv, kPlainText };

// One file, in the format that its content shows.
class DataFile {
 public:
  // `format` takes the place of what the content shows.
  static absl::StatusOr<std::unique_ptr<DataFile>> Open(ReadContext context,
                                                        std::optional<Format> format = {});

  // Nothing after the last document.
  absl::StatusOr<std::optional<AnnotatedDoc>> Next();
  std::string Place() const { return context_.Place(); }
  int64_t HeldBytes() const { return reader_->HeldBytes(); }

 private:
  explicit DataFile(ReadContext context) : context_(std::move(context)) {}

  absl::Status OpenText(std::unique_ptr<ByteStream> bytes, std::optional<Format> format);

  ReadContext context_;
  std::optional<TextSource> text_;
  std::unique_ptr<FormatReader> reader_;
};

}  // namespace peertrain::trainer
