// Tables of texts and their categories.
#pragma once

#include <memory>
#include <string_view>

#include "formats/format_reader.h"
#include "formats/text_source.h"

namespace peertrain::trainer {

bool LooksLikeCsv(std::string_view head);

absl::StatusOr<std::unique_ptr<FormatReader>> OpenCsv(TextSource& source, ReadContext& context);

}  // namespace peertrain::trainer
