#include "transport/peer_wire.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <variant>
#include <vector>

#include "peertrain/job.h"

namespace peertrain {
namespace {

using WirePieces = google::protobuf::RepeatedPtrField<v1::Piece>;

void Encode(const std::vector<Piece>& pieces, WirePieces* wire) {
  for (const Piece& piece : pieces) {
    v1::Piece* added = wire->Add();
    added->set_chunk(piece.chunk);
    added->mutable_rows()->Add(piece.rows.begin(), piece.rows.end());
  }
}

std::vector<Piece> Decode(const WirePieces& wire) {
  std::vector<Piece> pieces;
  pieces.reserve(wire.size());
  for (const v1::Piece& piece : wire) {
    pieces.push_back({piece.chunk(), {piece.rows().begin(), piece.rows().end()}});
  }
  return pieces;
}

void Encode(const Tuning& tuning, v1::Tuning& wire) {
  if (tuning.learn_rate) wire.set_learn_rate(*tuning.learn_rate);
  if (tuning.momentum) wire.set_momentum(*tuning.momentum);
  if (tuning.beta2) wire.set_beta2(*tuning.beta2);
  if (tuning.epsilon) wire.set_epsilon(*tuning.epsilon);
  if (tuning.l2) wire.set_l2(*tuning.l2);
  if (tuning.weight_decay) wire.set_weight_decay(*tuning.weight_decay);
}

std::vector<Tuning> Decode(const google::protobuf::RepeatedPtrField<v1::Tuning>& wires) {
  std::vector<Tuning> tunings;
  for (const v1::Tuning& wire : wires) {
    Tuning& tuning = tunings.emplace_back();
    if (wire.has_learn_rate()) tuning.learn_rate = wire.learn_rate();
    if (wire.has_momentum()) tuning.momentum = wire.momentum();
    if (wire.has_beta2()) tuning.beta2 = wire.beta2();
    if (wire.has_epsilon()) tuning.epsilon = wire.epsilon();
    if (wire.has_l2()) tuning.l2 = wire.l2();
    if (wire.has_weight_decay()) tuning.weight_decay = wire.weight_decay();
  }
  return tunings;
}

struct BodyEncoder {
  v1::Message& message;

  void operator()(const Pull& pull) const {
    v1::Pull& wire = *message.mutable_pull();
    wire.set_feed(static_cast<v1::Feed>(pull.feed));
    wire.set_serial(pull.serial);
    wire.set_version(pull.version);
    wire.set_pause(pull.pause);
    wire.set_averages(pull.averages);
    Encode(pull.pieces, wire.mutable_pieces());
  }
  void operator()(const Values& values) const {
    v1::Values& wire = *message.mutable_values();
    wire.set_feed(static_cast<v1::Feed>(values.feed));
    wire.set_serial(values.serial);
    wire.set_version(values.version);
    wire.set_first_piece(values.first_piece);
    wire.set_pieces(values.pieces);
  }
  void operator()(const Gradient& gradient) const {
    v1::Gradient& wire = *message.mutable_gradient();
    wire.set_batch(gradient.batch);
    wire.set_version(gradient.version);
    Encode(gradient.pieces, wire.mutable_pieces());
  }
  void operator()(const Seal& seal) const {
    v1::Seal& wire = *message.mutable_seal();
    wire.set_batch(seal.batch);
    wire.set_version(seal.version);
    wire.set_pieces(seal.pieces);
    wire.set_weight(seal.weight);
    wire.set_loss(seal.loss);
    wire.set_finite(seal.finite);
    wire.mutable_clip()->Add(seal.clip.begin(), seal.clip.end());
    wire.set_batches(seal.batches);
    wire.set_skipped(seal.skipped);
    wire.set_snapshot(seal.snapshot);
    for (const Tuning& tuning : seal.tunings) Encode(tuning, *wire.add_tunings());
    wire.mutable_unused()->Add(seal.unused.begin(), seal.unused.end());
  }
  void operator()(const Credit& credit) const {
    message.mutable_credit()->set_summed(credit.summed);
  }
  void operator()(const Rest& rest) const {
    message.mutable_rest()->set_pause(rest.pause);
    message.mutable_rest()->set_next_batch(rest.next_batch);
  }
  void operator()(const Norm& norm) const {
    v1::Norm& wire = *message.mutable_norm();
    wire.set_version(norm.version);
    wire.mutable_bins()->Add(norm.squares->bins.begin(), norm.squares->bins.end());
  }
  void operator()(const SliceRequest& request) const {
    v1::SliceRequest& wire = *message.mutable_slice_request();
    wire.set_snapshot(request.snapshot);
    wire.set_part(request.part);
    wire.set_serial(request.serial);
    for (const Range& range : request.ranges) {
      v1::Range* added = wire.add_ranges();
      added->set_offset(range.offset);
      added->set_size(range.size);
    }
  }
  void operator()(const Slice& slice) const { message.mutable_slice()->set_serial(slice.serial); }
};

// The protocol adds to these, and no job comes near the limit.
bool CountsAreInRange(const v1::Message& message) {
  const auto counts = {
      message.pull().version(),    message.pull().pause(),       message.values().version(),
      message.gradient().batch(),  message.gradient().version(), message.seal().batch(),
      message.seal().version(),    message.credit().summed(),    message.rest().pause(),
      message.rest().next_batch(), message.norm().version()};
  return std::min(counts) >= 0 && std::max(counts) <= kUnlimitedBatches;
}

}  // namespace

void EncodeBody(const MessageBody& body, v1::Message& message) {
  std::visit(BodyEncoder{message}, body);
}

absl::StatusOr<MessageBody> DecodeBody(const v1::Message& message, Payload payload) {
  if (!CountsAreInRange(message)) return absl::InternalError("a message has an impossible number");
  switch (message.body_case()) {
    case v1::Message::kPull: {
      const v1::Pull& wire = message.pull();
      if (!v1::Feed_IsValid(wire.feed())) break;
      return Pull{.feed = static_cast<Feed>(wire.feed()),
                  .serial = wire.serial(),
                  .version = wire.version(),
                  .pause = wire.pause(),
                  .averages = wire.averages(),
                  .pieces = Decode(wire.pieces())};
    }
    case v1::Message::kValues: {
      const v1::Values& wire = message.values();
      if (!v1::Feed_IsValid(wire.feed())) break;
      return Values{.feed = static_cast<Feed>(wire.feed()),
                    .serial = wire.serial(),
                    .version = wire.version(),
                    .first_piece = wire.first_piece(),
                    .pieces = wire.pieces(),
                    .payload = std::move(payload)};
    }
    case v1::Message::kGradient: {
      const v1::Gradient& wire = message.gradient();
      return Gradient{wire.batch(), wire.version(), Decode(wire.pieces()), std::move(payload)};
    }
    case v1::Message::kSeal: {
      const v1::Seal& wire = message.seal();
      return Seal{.batch = wire.batch(),
                  .version = wire.version(),
                  .pieces = wire.pieces(),
                  .weight = wire.weight(),
                  .loss = wire.loss(),
                  .finite = wire.finite(),
                  .clip = {wire.clip().begin(), wire.clip().end()},
                  .batches = wire.batches(),
                  .skipped = wire.skipped(),
                  .snapshot = wire.snapshot(),
                  .tunings = Decode(wire.tunings()),
                  .unused = {wire.unused().begin(), wire.unused().end()}};
    }
    case v1::Message::kCredit:
      return Credit{message.credit().summed()};
    case v1::Message::kRest:
      return Rest{message.rest().pause(), message.rest().next_batch()};
    case v1::Message::kNorm: {
      const auto squares = std::make_shared<SquareSum>();
      const auto& bins = message.norm().bins();
      if (bins.size() != squares->bins.size()) break;
      std::copy(bins.begin(), bins.end(), squares->bins.begin());
      return Norm{message.norm().version(), squares};
    }
    case v1::Message::kSliceRequest: {
      const v1::SliceRequest& wire = message.slice_request();
      SliceRequest request{wire.snapshot(), wire.part(), wire.serial()};
      for (const auto& range : wire.ranges())
        request.ranges.push_back({range.offset(), range.size()});
      return request;
    }
    case v1::Message::kSlice:
      return Slice{message.slice().serial(), std::move(payload)};
    case v1::Message::BODY_NOT_SET:
      break;
  }
  return absl::InternalError("a message is of an unknown kind");
}

}  // namespace peertrain
