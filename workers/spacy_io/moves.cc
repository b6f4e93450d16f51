#include "spacy_io/moves.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <tuple>

#include "base/status.h"
#include "io/files.h"
#include "io/msgpack.h"

namespace peertrain::trainer {
namespace {

using Json = nlohmann::json;

constexpr Move kLabelledMoves[] = {Move::kBegin, Move::kIn, Move::kLast, Move::kUnit};

struct CountedClass {
  Move move;
  std::string label;
  int64_t count;
};

std::string KeyOf(Move move) { return std::to_string(static_cast<int>(move)); }

// Trained classes go by move, then by falling count and label. A label that was added later brings
// all its moves at once, after those.
void SortAsSpacy(std::vector<CountedClass>& classes) {
  std::map<std::string, int64_t> added_at;
  for (const CountedClass& entry : classes) {
    if (entry.count >= 0) continue;
    int64_t& count = added_at.try_emplace(entry.label, entry.count).first->second;
    count = std::max(count, entry.count);
  }
  std::sort(classes.begin(), classes.end(), [&](const CountedClass& a, const CountedClass& b) {
    if ((a.count < 0) != (b.count < 0)) return b.count < 0;
    if (a.count >= 0) {
      return std::tie(a.move, b.count, b.label) < std::tie(b.move, a.count, a.label);
    }
    return std::tie(added_at[b.label], b.label, a.move) <
           std::tie(added_at[a.label], a.label, b.move);
  });
}

// `labels` holds every label of `classes`.
Moves Arrange(std::vector<CountedClass> classes, std::vector<std::string> labels) {
  SortAsSpacy(classes);
  std::map<std::string, int16_t> ids = {{"", kNoLabel}};
  for (size_t i = 0; i < labels.size(); ++i) ids[labels[i]] = static_cast<int16_t>(i);
  Moves moves = {.labels = std::move(labels)};
  for (const CountedClass& entry : classes) {
    moves.classes.push_back({entry.move, ids[entry.label]});
    moves.counts.push_back(entry.count);
  }
  return moves;
}

}  // namespace

Moves MovesFromCounts(std::span<const std::string> labels, std::span<const int64_t> label_tokens) {
  std::vector<CountedClass> classes = {{Move::kUnit, "", 1}, {Move::kOut, "", 1}};
  for (size_t i = 0; i < label_tokens.size(); ++i) {
    for (const Move move : kLabelledMoves) classes.push_back({move, labels[i], label_tokens[i]});
  }
  return Arrange(std::move(classes), {labels.begin(), labels.begin() + label_tokens.size()});
}

void AddLabel(const std::string& label, Moves& moves) {
  const int64_t count = std::min<int64_t>(0, std::ranges::min(moves.counts)) - 1;
  for (const Move move : kLabelledMoves) {
    moves.classes.push_back({move, static_cast<int16_t>(moves.labels.size())});
    moves.counts.push_back(count);
  }
  moves.labels.push_back(label);
}

std::string SerializeMoves(const Moves& moves) {
  Json table;
  for (int move = 0; move <= static_cast<int>(Move::kOut); ++move) {
    table[KeyOf(static_cast<Move>(move))] = Json::object();
  }
  for (size_t i = 0; i < moves.classes.size(); ++i) {
    const Tag tag = moves.classes[i];
    table[KeyOf(tag.move)][tag.label == kNoLabel ? "" : moves.labels[tag.label]] = moves.counts[i];
  }
  return MsgWriter().Map(1).String("moves").String(table.dump()).Take();
}

absl::StatusOr<Moves> ParseMoves(std::string_view bytes) {
  const std::optional<MsgValue> root = ParseMsgpack(bytes);
  const std::string text(root ? (*root)["moves"].bytes : "");
  const Json table = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!table.is_object()) return BadInput("it is damaged");

  std::vector<CountedClass> classes;
  std::set<std::string> labels;
  for (const Move move : {Move::kBegin, Move::kIn, Move::kLast, Move::kUnit, Move::kOut}) {
    const auto counts = table.find(KeyOf(move));
    if (counts == table.end() || !counts->is_object()) return BadInput("it is not an NER's");
    for (const auto& item : counts->items()) {
      const std::string& label = item.key();
      const bool fits = move == Move::kUnit || (move == Move::kOut) == label.empty();
      if (!fits || !item.value().is_number_integer()) return BadInput("it is not an NER's");
      classes.push_back({move, label, item.value().get<int64_t>()});
      if (!label.empty()) labels.insert(label);
    }
  }
  // Without one of these, decoding could reach a state with no valid move.
  if (table[KeyOf(Move::kOut)].empty()) return BadInput("it lacks the move O");
  for (const std::string& label : labels) {
    for (const Move move : kLabelledMoves) {
      if (!table[KeyOf(move)].contains(label)) {
        return BadInput("it lacks one of the moves B, I, L and U for ", Quoted(label));
      }
    }
  }
  if (labels.size() > kMaxLabels) return BadInput("it has more than ", kMaxLabels, " labels");
  return Arrange(std::move(classes), {labels.begin(), labels.end()});
}

}  // namespace peertrain::trainer
