// The messages between workers. proto/peertrain/v1/peer.proto specifies them.
#pragma once

#include <cstdint>
#include <utility>
#include <variant>
#include <vector>

#include "protocol/payload.h"
#include "protocol/piece.h"

namespace peertrain {

struct Pull {
  int64_t version = 0;
  std::vector<Piece> pieces;
};

struct Values {
  int64_t version = 0;
  std::vector<Piece> pieces;
  Payload payload;
};

struct Gradient {
  int64_t batch = 0;
  int64_t version = 0;
  std::vector<Piece> pieces;
  Payload payload;
};

struct Seal {
  int64_t batch = 0;
  int64_t version = 0;
  uint32_t pieces = 0;
  double weight = 0;
  double loss = 0;
  bool finite = true;
  std::vector<float> clip;
};

struct Credit {
  int64_t summed = 0;
};

using MessageBody = std::variant<Pull, Values, Gradient, Seal, Credit>;

struct Message {
  uint64_t job = 0;
  uint32_t epoch = 0;
  int from = 0;
  int to = 0;
  MessageBody body;
};

// Null for the kinds of message that have none.
template <typename MaybeConstBody>
auto* PayloadOf(MaybeConstBody& body) {
  auto* values = std::get_if<Values>(&body);
  auto* gradient = std::get_if<Gradient>(&body);
  return values ? &values->payload : gradient ? &gradient->payload : nullptr;
}

// Where the protocol's parts leave what they want sent.
class Outbox {
 public:
  Outbox(uint64_t job, uint32_t epoch, int rank) : job_(job), epoch_(epoch), rank_(rank) {}

  void Post(int to, MessageBody body) {
    messages_.push_back({job_, epoch_, rank_, to, std::move(body)});
  }
  std::vector<Message> Take() { return std::exchange(messages_, {}); }

 private:
  uint64_t job_;
  uint32_t epoch_;
  int rank_;
  std::vector<Message> messages_;
};

}  // namespace peertrain
