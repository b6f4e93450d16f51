#include "formats/entity_tags.h"

namespace peertrain::trainer {

std::optional<EntityTag> ParseEntityTag(std::string_view text) {
  // For corpora of one kind of entity, whose tags name none.
  constexpr std::string_view kUnnamed = "ENTITY";
  if (text.size() == 1) {
    if (text[0] == 'O') return EntityTag{Move::kOut};
    if (text[0] == '-' || text[0] == '_') return EntityTag{};
    if (text[0] == 'B') return EntityTag{Move::kBegin, kUnnamed};
    if (text[0] == 'I') return EntityTag{Move::kIn, kUnnamed};
  }
  if (text.size() < 3 || (text[1] != '-' && text[1] != '_')) return std::nullopt;
  const std::string_view label = text.substr(2);
  // Such a field is several that were not told apart.
  if (label.ends_with(" O")) return std::nullopt;
  constexpr std::string_view kLetters = "BbIiMmLlEeUuSs";
  constexpr Move kMoves[] = {Move::kBegin, Move::kIn,   Move::kIn,  Move::kLast,
                             Move::kLast,  Move::kUnit, Move::kUnit};
  const size_t letter = kLetters.find(text[0]);
  if (letter == std::string_view::npos) return std::nullopt;
  return EntityTag{kMoves[letter / 2], label};
}

void TagDecoder::Add(AnnotatedDoc& doc, int32_t token, EntityTag tag) {
  const auto fill = [&](Iob between, Iob own) {
    if (doc.iob.size() < token) doc.iob.resize(token, between);
    doc.iob.push_back(own);
  };
  const bool may_go_on = open_ && (tag.move == Move::kIn || tag.move == Move::kLast);
  open_ = tag.move == Move::kBegin || tag.move == Move::kIn;
  if (tag.move == Move::kOut) return fill(Iob::kOutside, Iob::kOutside);
  if (tag.move == Move::kMissing) return fill(Iob::kMissing, Iob::kMissing);
  if (may_go_on && doc.entities.back().label == tag.label) {
    doc.entities.back().tokens.end = token + 1;
    return fill(Iob::kInside, Iob::kInside);
  }
  doc.entities.push_back({{token, token + 1}, std::string(tag.label)});
  fill(Iob::kOutside, Iob::kBegin);
}

}  // namespace peertrain::trainer
