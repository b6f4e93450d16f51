#include "transport/frame.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <bit>
#include <optional>

#include "base/status.h"
#include "peertrain/v1/peer.pb.h"
#include "transport/peer_wire.h"

namespace peertrain {
namespace {

static_assert(std::endian::native == std::endian::little, "payloads travel as they lie in memory");

constexpr uint32_t BytesTag(int field) { return field << 3 | 2; }
constexpr uint32_t kHeaderTag = BytesTag(v1::Frame::kHeaderFieldNumber);
constexpr uint32_t kPayloadTag = BytesTag(v1::Frame::kPayloadFieldNumber);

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

// Moves the first `bytes` out of `rest`, which must have them.
Payload TakeFront(Payload& rest, uint64_t bytes) {
  Payload front{.storage = rest.storage};
  auto part = rest.parts.begin();
  for (; bytes > 0 && part->size() <= bytes; ++part) {
    front.parts.push_back(*part);
    bytes -= part->size();
  }
  if (bytes > 0) {
    front.parts.push_back(part->first(bytes));
    *part = part->subspan(bytes);
  }
  rest.parts.erase(rest.parts.begin(), part);
  return front;
}

}  // namespace

std::string EncodeFrameHead(const Frame& frame) {
  v1::Frame wire;
  v1::Header& header = *wire.mutable_header();
  header.set_job(frame.job);
  header.set_epoch(frame.epoch);
  header.set_sender(frame.sender);
  header.set_reads_your_arena(frame.reads_your_arena);
  if (frame.arena) {
    header.mutable_arena()->set_pid(frame.arena->pid);
    header.mutable_arena()->set_descriptor_number(frame.arena->descriptor);
    header.mutable_arena()->set_token(frame.arena->token);
  }
  uint64_t payload_bytes = 0;
  for (const Parcel& parcel : frame.parcels) {
    v1::Message& message = *header.add_messages();
    EncodeBody(parcel.body, message);
    const Payload* payload = PayloadOf(parcel.body);
    const uint64_t in_frame = payload != nullptr ? payload->bytes() : 0;
    message.set_payload_bytes(in_frame + parcel.shared_bytes);
    message.set_shared_offset(parcel.shared_offset);
    payload_bytes += in_frame;
  }

  std::string head = wire.SerializeAsString();
  if (payload_bytes > 0) {
    google::protobuf::io::StringOutputStream stream(&head);
    google::protobuf::io::CodedOutputStream output(&stream);
    output.WriteTag(kPayloadTag);
    output.WriteVarint64(payload_bytes);
  }
  return head;
}

absl::StatusOr<Frame> DecodeFrame(Payload bytes) {
  const auto malformed = [] { return absl::InternalError("a frame is malformed"); };
  v1::Header header;
  const std::optional<uint32_t> payload_bytes = ConsumeHead(bytes, header);
  if (!payload_bytes || *payload_bytes != bytes.bytes()) return malformed();

  Frame frame{.job = header.job(),
              .epoch = header.epoch(),
              .sender = static_cast<int>(header.sender()),
              .reads_your_arena = header.reads_your_arena()};
  if (header.has_arena()) {
    const v1::Arena& arena = header.arena();
    frame.arena = {arena.pid(), arena.descriptor_number(), arena.token()};
  }
  for (const v1::Message& message : header.messages()) {
    const uint64_t shared_bytes = message.shared_offset() != 0 ? message.payload_bytes() : 0;
    const uint64_t in_frame = message.payload_bytes() - shared_bytes;
    if (in_frame > bytes.bytes()) return malformed();
    ASSIGN_OR_RETURN(MessageBody body, DecodeBody(message, TakeFront(bytes, in_frame)));
    frame.parcels.push_back({std::move(body), message.shared_offset(), shared_bytes});
  }
  if (bytes.bytes() != 0) return malformed();
  return frame;
}

}  // namespace peertrain
