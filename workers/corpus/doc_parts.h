#pragma once

#include <vector>

#include "formats/annotated_doc.h"

namespace peertrain::trainer {

// None if they are not marked.
std::vector<TokenRange> SentencesOf(const AnnotatedDoc& doc);

// A part as a document of its own. Tokens of entities that reach outside lose their tags.
AnnotatedDoc Slice(const AnnotatedDoc& doc, TokenRange part);

}  // namespace peertrain::trainer
