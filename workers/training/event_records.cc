#include "training/event_records.h"

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string_view>

namespace peertrain::trainer {
namespace {

// Field numbers of event.proto and summary.proto.
constexpr int kEventWallTime = 1;
constexpr int kEventStep = 2;
constexpr int kEventFileVersion = 3;
constexpr int kEventSummary = 5;
constexpr int kEventSessionLog = 7;
constexpr int kSessionLogStatus = 1;
constexpr int kSummaryValue = 1;
constexpr int kValueTag = 1;
constexpr int kValueSimple = 2;

constexpr uint64_t kSessionStart = 1;

enum WireType { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

template <typename Unsigned>
std::string LittleEndian(Unsigned value) {
  std::string bytes;
  for (size_t i = 0; i < sizeof value; ++i) bytes += static_cast<char>(value >> (8 * i));
  return bytes;
}

std::string Varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

std::string Field(int number, WireType type, const std::string& bytes) {
  return Varint(number << 3 | type) + (type == kDelimited ? Varint(bytes.size()) : "") + bytes;
}

// CRC-32C, rotated and offset as TFRecord has it.
std::string MaskedCrc(std::string_view bytes) {
  uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<unsigned char>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ (crc & 1 ? 0x82F63B78U : 0);
  }
  return LittleEndian<uint32_t>(std::rotr(~crc, 15) + 0xA282EAD8U);
}

std::string EventRecord(double time, int64_t step, const std::string& content) {
  const std::string event =
      Field(kEventWallTime, kFixed64, LittleEndian(std::bit_cast<uint64_t>(time))) +
      Field(kEventStep, kVarint, Varint(step)) + content;
  const std::string length = LittleEndian<uint64_t>(event.size());
  return length + MaskedCrc(length) + event + MaskedCrc(event);
}

std::string Scalar(const std::string& tag, double value) {
  if (std::isnan(value) || std::abs(value) > std::numeric_limits<float>::max()) return "";
  const auto bits = std::bit_cast<uint32_t>(static_cast<float>(value));
  return Field(
      kSummaryValue, kDelimited,
      Field(kValueTag, kDelimited, tag) + Field(kValueSimple, kFixed32, LittleEndian(bits)));
}

}  // namespace

std::string OpeningEvents(double time) {
  const std::string start = Field(kSessionLogStatus, kVarint, Varint(kSessionStart));
  return EventRecord(time, 0, Field(kEventFileVersion, kDelimited, "brain.Event:2")) +
         EventRecord(time, 0, Field(kEventSessionLog, kDelimited, start));
}

std::string ScalarsEvent(const MetricsRow& row, double time) {
  std::string values = Scalar("train/loss", row.loss) +
                       Scalar("train/loss_per_1000_words", row.loss_per_1000_words) +
                       Scalar("train/words_per_second", row.words_per_second) +
                       Scalar("dev/score", row.score) + Scalar("dev/ents_p", row.total.precision) +
                       Scalar("dev/ents_r", row.total.recall) +
                       Scalar("dev/ents_f", row.total.f_score);
  for (const auto& [label, scores] : row.by_label) {
    values += Scalar("dev_f_by_label/" + label, scores.f_score);
  }
  for (const auto& [name, value] : row.other_scores) values += Scalar("dev/" + name, value);
  for (const auto& [label, scores] : row.by_category) {
    values += Scalar("dev_f_by_category/" + label, scores.f_score);
  }
  return EventRecord(time, row.batches, Field(kEventSummary, kDelimited, values));
}

}  // namespace peertrain::trainer
