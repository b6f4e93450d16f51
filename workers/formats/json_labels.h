// The entities and categories that a JSON record gives.
#pragma once

#include "formats/json_records.h"
#include "formats/text_spans.h"

namespace peertrain::trainer {

// Whether it is a list whose first item is a string, as a list of tags or names is.
bool ListsStrings(JsonElement value);

// Whether it is a list with `text` in it.
bool ListsString(JsonElement value, std::string_view text);
// Whether it is a list of entity tags, with an O or a tag such as B-X among them.
bool ListsEntityTags(JsonElement value);

// Entities and sentences by their offsets. `doc` has its tokens.
absl::Status ReadJsonSpans(JsonElement record, const CharIndex& chars, const ReadContext& context,
                           AnnotatedDoc& doc);

absl::Status ReadJsonCategories(JsonElement record, const ReadContext& context, AnnotatedDoc& doc);

}  // namespace peertrain::trainer
