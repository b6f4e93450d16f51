// The rules of the entity recognizer's moves, which every device's kernels share.
#pragma once

#include <cstdint>

#include "schema/doc.h"

namespace peertrain::trainer {

// What the rules need to know of one row.
struct Token {
  Tag gold;
  bool is_space = false;
  // Whether the next row is a token of the same doc.
  bool continues = false;
};

// What is known on reaching a token.
struct State {
  // The row of the open entity's first token, or -1.
  int32_t start = -1;
  int16_t label = kNoLabel;

  constexpr bool open() const { return start >= 0; }
  bool operator==(const State&) const = default;
};

// Rows [begin, end) of one doc, to be visited in order.
struct Walk {
  int32_t begin = 0;
  int32_t end = 0;
  State state;
};

// What a walk did at one row.
struct Step {
  State state;
  // kMissing where no walk came.
  Tag taken;
};

constexpr bool IsValid(Tag action, State state, Token token) {
  switch (action.move) {
    case Move::kBegin:
      return !state.open() && action.label != kNoLabel && !token.is_space && token.continues;
    case Move::kIn:
      return state.open() && action.label == state.label && token.continues;
    case Move::kLast:
      return state.open() && action.label == state.label;
    case Move::kUnit:
      return !state.open() && action.label != kNoLabel && !token.is_space;
    case Move::kOut:
      return !state.open();
    case Move::kMissing:
      break;
  }
  return false;
}

constexpr State Advance(State state, Tag action, int32_t row) {
  if (action.move == Move::kBegin) return {row, action.label};
  return action.move == Move::kIn ? state : State{};
}

constexpr bool BeginsEntity(Tag tag) { return tag.move == Move::kBegin || tag.move == Move::kUnit; }

// Whether the open entity is wrong wherever it ends.
constexpr bool IsSunk(State state, const Token* tokens) {
  const Tag first = tokens[state.start].gold;
  return !BeginsEntity(first) || first.label != state.label;
}

// The dynamic oracle: whether a valid action at tokens[row] costs nothing.
constexpr bool IsFree(Tag action, State state, const Token* tokens, int32_t row) {
  const Tag gold = tokens[row].gold;
  if (gold.move == Move::kMissing) return true;
  switch (action.move) {
    case Move::kOut:
      return !BeginsEntity(gold);
    case Move::kLast:
      return gold.move != Move::kIn || IsSunk(state, tokens);
    case Move::kIn: {
      const Move next = tokens[row + 1].gold.move;
      const bool nothing_next = next == Move::kOut || next == Move::kMissing;
      if (gold.move == Move::kLast) return nothing_next && IsSunk(state, tokens);
      if (gold.move == Move::kOut) return nothing_next;
      return gold.move != Move::kUnit || next == Move::kOut;
    }
    default:
      return action == gold;
  }
}

}  // namespace peertrain::trainer
