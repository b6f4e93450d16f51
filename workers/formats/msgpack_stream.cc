#include "formats/msgpack_stream.h"

#include <algorithm>
#include <bit>

#include "formats/format_reader.h"

namespace peertrain::trainer {

MsgHead MsgpackStream::Next() {
  using Kind = MsgHead::Kind;
  const auto integer = [](int64_t value) {
    return MsgHead{Kind::kNumber, static_cast<uint64_t>(value), static_cast<double>(value)};
  };
  const auto code = static_cast<uint8_t>(TakeInteger(1));
  if (code < 0x80 || code >= 0xE0) return integer(static_cast<int8_t>(code));
  if (code < 0x90) return {Kind::kMap, code & 0xFU};
  if (code < 0xA0) return {Kind::kArray, code & 0xFU};
  if (code < 0xC0) return {Kind::kBytes, code & 0x1FU};
  if (code == 0xC0) return {};
  if (code == 0xC1) {
    ok_ = false;
    return {};
  }
  if (code <= 0xC3) return integer(code - 0xC2);
  if (code <= 0xC6) return {Kind::kBytes, TakeInteger(1 << (code - 0xC4))};
  if (code <= 0xC9) return {Kind::kOther, TakeInteger(1 << (code - 0xC7)) + 1};
  if (code == 0xCA) {
    return {Kind::kNumber, 0, std::bit_cast<float>(static_cast<uint32_t>(TakeInteger(4)))};
  }
  if (code == 0xCB) return {Kind::kNumber, 0, std::bit_cast<double>(TakeInteger(8))};
  if (code <= 0xCF) return integer(TakeInteger(1 << (code - 0xCC)));
  if (code <= 0xD3) {
    const int unused_bits = 64 - (8 << (code - 0xD0));
    return integer(static_cast<int64_t>(TakeInteger(1 << (code - 0xD0)) << unused_bits) >>
                   unused_bits);
  }
  if (code <= 0xD8) return {Kind::kOther, (1U << (code - 0xD4)) + 1};
  if (code <= 0xDB) return {Kind::kBytes, TakeInteger(1 << (code - 0xD9))};
  return {code <= 0xDD ? Kind::kArray : Kind::kMap, TakeInteger(code % 2 == 0 ? 2 : 4)};
}

uint64_t MsgpackStream::Open(MsgHead::Kind kind) {
  const MsgHead head = Next();
  ok_ = ok_ && head.kind == kind;
  return ok_ ? head.size : 0;
}

std::string_view MsgpackStream::Take(uint64_t size) {
  ok_ = ok_ && size <= kMaxDocBytes && bytes_.Peek(size).size() >= size;
  if (!ok_) return {};
  const std::string_view taken = bytes_.Peek(size).substr(0, size);
  bytes_.Skip(size);
  return taken;
}

void MsgpackStream::Skip(const MsgHead& head) {
  uint64_t values = 0;
  for (MsgHead value = head; ok_; value = Next(), --values) {
    if (value.kind == MsgHead::Kind::kArray) {
      values += value.size;
    } else if (value.kind == MsgHead::Kind::kMap) {
      values += 2 * value.size;
    } else if (value.kind != MsgHead::Kind::kNumber) {
      SkipBytes(value.size);
    }
    if (values == 0) return;
  }
}

uint64_t MsgpackStream::TakeInteger(size_t size) {
  uint64_t value = 0;
  for (const char byte : Take(size)) value = value << 8 | static_cast<uint8_t>(byte);
  return value;
}

void MsgpackStream::SkipBytes(uint64_t size) {
  while (size > 0 && ok_) size -= Take(std::min<uint64_t>(size, 4096)).size();
}

}  // namespace peertrain::trainer
