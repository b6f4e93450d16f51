// CoNLL and IOB files: a word and its entity tag on each line, or a sentence of "word|TAG" on each.
#pragma once

#include <memory>
#include <string_view>

#include "formats/format_reader.h"
#include "formats/text_source.h"

namespace peertrain::trainer {

bool LooksLikeColumns(std::string_view head);

std::unique_ptr<FormatReader> OpenColumns(TextSource& source, ReadContext& context);

}  // namespace peertrain::trainer
