// JSON lines and arrays: Prodigy's records, [text, annotation] pairs, Doc.to_json, and spaCy 2's
// training format.
#pragma once

#include <memory>
#include <string_view>

#include "formats/format_reader.h"
#include "formats/text_source.h"

namespace peertrain::trainer {

bool LooksLikeJson(std::string_view head);

std::unique_ptr<FormatReader> OpenJson(TextSource& source, ReadContext& context);

}  // namespace peertrain::trainer
