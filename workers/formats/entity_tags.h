// Entities that are given as a tag on each token.
#pragma once

#include <optional>
#include <string_view>

#include "formats/annotated_doc.h"

namespace peertrain::trainer {

struct EntityTag {
  Move move = Move::kMissing;
  std::string_view label;
};

inline constexpr char kTagAdvice[] =
    " is no entity tag. Use O, B-LABEL or I-LABEL, or - if unknown.";

// Takes IOB1, IOB2, BILUO and IOBES; "-" and "_" are missing.
std::optional<EntityTag> ParseEntityTag(std::string_view text);

// One reading serves all the schemes: a tag that does not go on with an open entity of its label
// begins one.
class TagDecoder {
 public:
  // Tokens come in order. Those that are left out, such as whitespace, follow their neighbours.
  void Add(AnnotatedDoc& doc, int32_t token, EntityTag tag);
  // No entity goes on past this point.
  void Break() { open_ = false; }

 private:
  bool open_ = false;
};

}  // namespace peertrain::trainer
