// MessagePack, in which spaCy stores nearly everything.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace peertrain::trainer {

// A parsed value. It points into the bytes that it was parsed from.
struct MsgValue {
  enum class Kind : uint8_t { kNil, kBool, kInteger, kFloat, kBytes, kArray, kMap, kOther };

  Kind kind = Kind::kNil;
  // A bool, an integer in two's complement, or a double's bits.
  uint64_t integer = 0;
  // A string or a binary.
  std::string_view bytes;
  // An array's items, or a map's keys and values in turn.
  std::vector<MsgValue> items;

  bool is_nil() const { return kind == Kind::kNil; }
  bool is_integer() const { return kind == Kind::kInteger; }
  bool is_bytes() const { return kind == Kind::kBytes; }
  bool is_array() const { return kind == Kind::kArray; }
  bool is_map() const { return kind == Kind::kMap; }

  // Nil if this is no map or lacks the key.
  const MsgValue& operator[](std::string_view key) const;
};

// The first value in `bytes`. Nothing if it is cut short, malformed, or absurdly deep or large.
std::optional<MsgValue> ParseMsgpack(std::string_view bytes);

// Appends values. After Array(n) write n of them, and after Map(n) n keys and values in turn.
class MsgWriter {
 public:
  void Reserve(size_t bytes) { bytes_.reserve(bytes); }

  MsgWriter& Nil();
  MsgWriter& Bool(bool value);
  MsgWriter& Integer(uint64_t value);
  MsgWriter& String(std::string_view text);
  MsgWriter& Binary(std::string_view bytes);
  // The caller sees to it that so many bytes follow.
  MsgWriter& BeginBinary(size_t size);
  // A value that is MessagePack already.
  MsgWriter& Packed(std::string_view value);
  MsgWriter& Array(size_t size);
  MsgWriter& Map(size_t size);

  template <typename T>
  MsgWriter& Binary(const std::vector<T>& values) {
    return Binary({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)});
  }

  // What has been written since the last call.
  std::string Take() { return std::exchange(bytes_, {}); }

 private:
  std::string bytes_;
};

}  // namespace peertrain::trainer
