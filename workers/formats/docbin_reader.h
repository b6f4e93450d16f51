// spaCy's .spacy files.
#pragma once

#include <memory>
#include <string_view>

#include "formats/docbin_content.h"
#include "formats/format_reader.h"

namespace peertrain::trainer {

// `start` is the file's first bytes.
bool LooksLikeDocBin(std::string_view start);

absl::StatusOr<std::unique_ptr<FormatReader>> OpenDocBin(std::unique_ptr<ByteStream> bytes,
                                                         ReadContext& context);

}  // namespace peertrain::trainer
