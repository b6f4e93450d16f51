#include "io/msgpack.h"

#include <bit>
#include <exception>
#include <msgpack.hpp>

namespace peertrain::trainer {
namespace {

static_assert(std::endian::native == std::endian::little, "spaCy's arrays are little-endian");

constexpr size_t kMaxDepth = 64;
constexpr size_t kMaxValues = size_t{1} << 25;

// Memory follows the values that are really there, not the sizes that headers claim.
class TreeBuilder : public msgpack::null_visitor {
 public:
  using Kind = MsgValue::Kind;

  bool visit_nil() { return Add({}); }
  bool visit_boolean(bool value) { return Add({.kind = Kind::kBool, .integer = value}); }
  bool visit_positive_integer(uint64_t value) {
    return Add({.kind = Kind::kInteger, .integer = value});
  }
  bool visit_negative_integer(int64_t value) { return visit_positive_integer(value); }
  bool visit_float32(float value) { return visit_float64(value); }
  bool visit_float64(double value) {
    return Add({.kind = Kind::kFloat, .integer = std::bit_cast<uint64_t>(value)});
  }
  bool visit_ext(const char*, uint32_t) { return Add({.kind = Kind::kOther}); }
  bool visit_str(const char* data, uint32_t size) { return visit_bin(data, size); }
  bool visit_bin(const char* data, uint32_t size) {
    return Add({.kind = Kind::kBytes, .bytes = {data, size}});
  }
  bool start_array(uint32_t) { return Open(Kind::kArray); }
  bool end_array() { return Close(); }
  bool start_map(uint32_t) { return Open(Kind::kMap); }
  bool end_map() { return Close(); }

  std::optional<MsgValue> Take() {
    if (open_.size() != 1 || open_[0].items.size() != 1) return std::nullopt;
    return std::move(open_[0].items[0]);
  }

 private:
  bool Add(MsgValue value) {
    open_.back().items.push_back(std::move(value));
    return ++values_ <= kMaxValues;
  }
  bool Open(Kind kind) {
    open_.push_back({.kind = kind});
    return open_.size() <= kMaxDepth;
  }
  bool Close() {
    MsgValue value = std::move(open_.back());
    open_.pop_back();
    return Add(std::move(value));
  }

  // The first holds the result; the rest are unfinished containers.
  std::vector<MsgValue> open_{1};
  size_t values_ = 0;
};

// msgpack's idea of a stream.
struct Appender {
  std::string& bytes;
  void write(const char* data, size_t size) { bytes.append(data, size); }
};

template <typename Action>
void Pack(std::string& bytes, const Action& action) {
  Appender appender{bytes};
  msgpack::packer<Appender> packer(appender);
  action(packer);
}

}  // namespace

const MsgValue& MsgValue::operator[](std::string_view key) const {
  static const MsgValue nil;
  if (!is_map()) return nil;
  for (size_t i = 0; i < items.size(); i += 2) {
    if (items[i].is_bytes() && items[i].bytes == key) return items[i + 1];
  }
  return nil;
}

std::optional<MsgValue> ParseMsgpack(std::string_view bytes) {
  TreeBuilder builder;
  try {
    size_t offset = 0;
    if (!msgpack::parse(bytes.data(), bytes.size(), offset, builder)) return std::nullopt;
  } catch (const std::exception&) {
    return std::nullopt;
  }
  return builder.Take();
}

MsgWriter& MsgWriter::Nil() {
  Pack(bytes_, [](auto& packer) { packer.pack_nil(); });
  return *this;
}

MsgWriter& MsgWriter::Bool(bool value) {
  Pack(bytes_, [&](auto& packer) { packer.pack(value); });
  return *this;
}

MsgWriter& MsgWriter::Integer(uint64_t value) {
  Pack(bytes_, [&](auto& packer) { packer.pack_uint64(value); });
  return *this;
}

MsgWriter& MsgWriter::String(std::string_view text) {
  Pack(bytes_, [&](auto& packer) { packer.pack_str(text.size()); });
  bytes_ += text;
  return *this;
}

MsgWriter& MsgWriter::Binary(std::string_view bytes) {
  return BeginBinary(bytes.size()).Packed(bytes);
}

MsgWriter& MsgWriter::BeginBinary(size_t size) {
  Pack(bytes_, [&](auto& packer) { packer.pack_bin(size); });
  return *this;
}

MsgWriter& MsgWriter::Packed(std::string_view value) {
  bytes_ += value;
  return *this;
}

MsgWriter& MsgWriter::Array(size_t size) {
  Pack(bytes_, [&](auto& packer) { packer.pack_array(size); });
  return *this;
}

MsgWriter& MsgWriter::Map(size_t size) {
  Pack(bytes_, [&](auto& packer) { packer.pack_map(size); });
  return *this;
}

}  // namespace peertrain::trainer
