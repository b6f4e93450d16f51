// CoNLL-U, the format of Universal Dependencies.
#pragma once

#include <memory>
#include <string_view>

#include "formats/format_reader.h"
#include "formats/text_source.h"

namespace peertrain::trainer {

bool LooksLikeConllu(std::string_view head);

std::unique_ptr<FormatReader> OpenConllu(TextSource& source, ReadContext& context);

}  // namespace peertrain::trainer
