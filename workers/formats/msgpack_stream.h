#pragma once

#include <cstdint>
#include <string_view>

#include "io/byte_stream.h"

namespace peertrain::trainer {

// The start of a value.
struct MsgHead {
  enum class Kind : uint8_t { kOther, kNumber, kBytes, kArray, kMap };

  Kind kind = Kind::kOther;
  // The bytes, items or pairs that follow; or an integer's value.
  uint64_t size = 0;
  // A bool is 0 or 1.
  double number = 0;
};

// Reads MessagePack a value at a time, where msgpack's own parser would hold a whole binary, which
// in a DocBin can be gigabytes. After a failure it gives only empty values.
class MsgpackStream {
 public:
  explicit MsgpackStream(ByteStream& bytes) : bytes_(bytes) {}

  MsgHead Next();
  // The size of the next value, which fails unless it is of this kind.
  uint64_t Open(MsgHead::Kind kind);
  // The next `size` bytes of a string or binary. Valid until the next call.
  std::string_view Take(uint64_t size);
  // Passes over all that belongs to `head`.
  void Skip(const MsgHead& head);

  bool ok() const { return ok_; }

 private:
  uint64_t TakeInteger(size_t size);
  void SkipBytes(uint64_t size);

  ByteStream& bytes_;
  bool ok_ = true;
};

}  // namespace peertrain::trainer
