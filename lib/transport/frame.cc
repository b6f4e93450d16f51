#include "transport/frame.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <bit>
#include <optional>

#include "peertrain/v1/peer.pb.h"

namespace peertrain {
namespace {

static_assert(std::endian::native == std::endian::little, "payloads travel as they lie in memory");

using WirePieces = google::protobuf::RepeatedPtrField<v1::Piece>;

constexpr uint32_t BytesTag(int field) { return field << 3 | 2; }
constexpr uint32_t kHeaderTag = BytesTag(v1::Frame::kHeaderFieldNumber);
constexpr uint32_t kPayloadTag = BytesTag(v1::Frame::kPayloadFieldNumber);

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

struct BodyEncoder {
  v1::Header& header;

  void operator()(const Hello&) const { header.mutable_hello(); }
  void operator()(const Pull& pull) const {
    header.mutable_pull()->set_version(pull.version);
    Encode(pull.pieces, header.mutable_pull()->mutable_pieces());
  }
  void operator()(const Values& values) const {
    header.mutable_values()->set_version(values.version);
    Encode(values.pieces, header.mutable_values()->mutable_pieces());
  }
  void operator()(const Gradient& gradient) const {
    v1::Gradient& wire = *header.mutable_gradient();
    wire.set_batch(gradient.batch);
    wire.set_version(gradient.version);
    Encode(gradient.pieces, wire.mutable_pieces());
  }
  void operator()(const Seal& seal) const {
    v1::Seal& wire = *header.mutable_seal();
    wire.set_batch(seal.batch);
    wire.set_version(seal.version);
    wire.set_pieces(seal.pieces);
    wire.set_weight(seal.weight);
    wire.set_loss(seal.loss);
    wire.set_finite(seal.finite);
    wire.mutable_clip()->Add(seal.clip.begin(), seal.clip.end());
  }
  void operator()(const Credit& credit) const {
    header.mutable_credit()->set_summed(credit.summed);
  }
};

absl::StatusOr<MessageBody> DecodeBody(const v1::Header& header, Payload payload) {
  switch (header.body_case()) {
    case v1::Header::kHello:
      return Hello{};
    case v1::Header::kPull:
      return Pull{header.pull().version(), Decode(header.pull().pieces())};
    case v1::Header::kValues:
      return Values{header.values().version(), Decode(header.values().pieces()),
                    std::move(payload)};
    case v1::Header::kGradient: {
      const v1::Gradient& wire = header.gradient();
      return Gradient{wire.batch(), wire.version(), Decode(wire.pieces()), std::move(payload)};
    }
    case v1::Header::kSeal: {
      const v1::Seal& wire = header.seal();
      return Seal{.batch = wire.batch(),
                  .version = wire.version(),
                  .pieces = wire.pieces(),
                  .weight = wire.weight(),
                  .loss = wire.loss(),
                  .finite = wire.finite(),
                  .clip = {wire.clip().begin(), wire.clip().end()}};
    }
    case v1::Header::kCredit:
      return Credit{header.credit().summed()};
    case v1::Header::BODY_NOT_SET:
      break;
  }
  return absl::InternalError("a frame is of an unknown kind");
}

// Lets Protobuf read the front of a payload, and leaves the rest in it.
class ConsumingStream final : public google::protobuf::io::ZeroCopyInputStream {
 public:
  explicit ConsumingStream(Payload& payload) : parts_(payload.parts) {}
  ~ConsumingStream() override { parts_.erase(parts_.begin(), parts_.begin() + next_); }

  bool Next(const void** data, int* size) override {
    if (next_ == parts_.size()) return false;
    const auto part = parts_[next_++];
    *data = part.data();
    *size = static_cast<int>(part.size());
    consumed_ += *size;
    return true;
  }
  void BackUp(int count) override {
    if (count == 0) return;
    --next_;
    parts_[next_] = parts_[next_].last(count);
    consumed_ -= count;
  }
  bool Skip(int count) override {
    const void* data = nullptr;
    for (int size = 0; count > 0; count -= size) {
      if (!Next(&data, &size)) return false;
    }
    BackUp(-count);
    return true;
  }
  int64_t ByteCount() const override { return consumed_; }

 private:
  std::vector<std::span<const std::byte>>& parts_;
  int64_t next_ = 0;
  int64_t consumed_ = 0;
};

// Leaves in `frame` what follows the head, and returns the length that the head gives for it.
std::optional<uint32_t> ConsumeHead(Payload& frame, v1::Header& header) {
  const int64_t frame_bytes = frame.bytes();
  ConsumingStream stream(frame);
  google::protobuf::io::CodedInputStream input(&stream);
  uint32_t length = 0;
  std::string bytes;
  if (input.ReadTag() != kHeaderTag || !input.ReadVarint32(&length) || length > frame_bytes ||
      !input.ReadString(&bytes, static_cast<int>(length)) || !header.ParseFromString(bytes)) {
    return std::nullopt;
  }
  if (input.CurrentPosition() == frame_bytes) return 0;
  if (input.ReadTag() != kPayloadTag || !input.ReadVarint32(&length)) return std::nullopt;
  return length;
}

}  // namespace

std::string EncodeFrameHead(const Message& message) {
  v1::Frame frame;
  v1::Header& header = *frame.mutable_header();
  header.set_job(message.job);
  header.set_epoch(message.epoch);
  header.set_sender(message.from);
  std::visit(BodyEncoder{header}, message.body);
  std::string head = frame.SerializeAsString();
  if (const Payload* payload = PayloadOf(message)) {
    google::protobuf::io::StringOutputStream stream(&head);
    google::protobuf::io::CodedOutputStream output(&stream);
    output.WriteTag(kPayloadTag);
    output.WriteVarint64(payload->bytes());
  }
  return head;
}

absl::StatusOr<Message> DecodeFrame(Payload frame) {
  v1::Header header;
  const std::optional<uint32_t> payload_bytes = ConsumeHead(frame, header);
  if (!payload_bytes || *payload_bytes != frame.bytes()) {
    return absl::InternalError("a frame is malformed");
  }
  absl::StatusOr<MessageBody> body = DecodeBody(header, std::move(frame));
  if (!body.ok()) return body.status();
  return Message{.job = header.job(),
                 .epoch = header.epoch(),
                 .from = static_cast<int>(header.sender()),
                 .body = *std::move(body)};
}

}  // namespace peertrain
