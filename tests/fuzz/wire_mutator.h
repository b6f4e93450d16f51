// The inputs of wire_fuzzer.cc, and changes to them that bytes alone would seldom make: a number
// that grows longer needs all the lengths around it mended.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <random>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "peertrain/v1/peer.pb.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace peertrain::test {

// A byte for each of the first two, and then the frames, each after its length in two bytes.
struct WireInput {
  uint8_t job = 0;
  // Where the network cuts the frames.
  uint8_t cut = 0;
  std::vector<std::string> frames;

  static WireInput Parse(std::string_view bytes) {
    const auto next = [&]() -> uint8_t {
      if (bytes.empty()) return 0;
      return std::exchange(bytes, bytes.substr(1)).front();
    };
    WireInput input{next(), next()};
    while (!bytes.empty()) {
      const size_t low = next(), high = next();
      bytes.remove_prefix(input.frames.emplace_back(bytes.substr(0, high << 8 | low)).size());
    }
    return input;
  }

  std::string Bytes() const {
    std::string bytes{static_cast<char>(job), static_cast<char>(cut)};
    for (const std::string& frame : frames) {
      bytes += {static_cast<char>(frame.size()), static_cast<char>(frame.size() >> 8)};
      bytes += frame;
    }
    return bytes;
  }
};

class WireMutator {
 public:
  explicit WireMutator(unsigned seed) : dice_(seed) {}

  void Mutate(WireInput& input) {
    if (input.frames.empty()) input.frames.emplace_back();
    std::vector<std::string>& frames = input.frames;
    const size_t chosen = Below(frames.size()), other = Below(frames.size());
    switch (Below(10)) {
      case 0:
        (Below(2) == 0 ? input.job : input.cut) = dice_();
        break;
      case 1:
        frames.erase(frames.begin() + chosen);
        break;
      case 2:
        frames.insert(frames.begin() + other, std::string(frames[chosen]));
        break;
      case 3:
        frames[chosen].swap(frames[other]);
        break;
      case 4:
      case 5:
        MutateBytes(frames[chosen]);
        break;
      default:
        if (v1::Frame frame; frame.ParseFromString(frames[chosen])) {
          MutateField(*frame.mutable_header());
          frames[chosen] = frame.SerializeAsString();
        }
    }
  }

 private:
  using Field = google::protobuf::FieldDescriptor;

  size_t Below(size_t end) { return dice_() % end; }

  template <typename T>
  T Number() {
    using Limits = std::numeric_limits<T>;
    const auto small = static_cast<T>(Below(8));
    const T edges[] = {Limits::max() - small, Limits::lowest() + small, static_cast<T>(-1),
                       Limits::quiet_NaN(), Limits::max() / static_cast<T>(1 << Below(24))};
    return Below(2) == 0 ? small : edges[Below(std::size(edges))];
  }

  static void MutateBytes(std::string& bytes) {
    const size_t size = bytes.size();
    bytes.resize(size + 64);
    bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
  }

  // Most often one that lies deep, since a frame of another job gets nowhere.
  void MutateField(google::protobuf::Message& message) {
    const auto& access = *message.GetReflection();
    std::vector<const Field*> inner;
    access.ListFields(message, &inner);
    std::erase_if(inner, [](const Field* each) { return each->message_type() == nullptr; });
    const auto& type = *message.GetDescriptor();
    const Field* field = !inner.empty() && Below(4) > 0
                             ? inner[Below(inner.size())]
                             : type.field(static_cast<int>(Below(type.field_count())));
    const int count = field->is_repeated() ? access.FieldSize(message, field) : 0;
    if (count > 0 && Below(8) == 0) return access.RemoveLast(&message, field);
    const int index = count > 0 && Below(8) > 0 ? static_cast<int>(Below(count)) : -1;

    using Access = google::protobuf::Reflection;
    const auto put = [&](auto value, auto set, auto set_at, auto add) {
      if (index >= 0) return (access.*set_at)(&message, field, index, value);
      (access.*(field->is_repeated() ? add : set))(&message, field, value);
    };
    switch (field->cpp_type()) {
      case Field::CPPTYPE_MESSAGE:
        if (index >= 0) return MutateField(*access.MutableRepeatedMessage(&message, field, index));
        return MutateField(field->is_repeated() ? *access.AddMessage(&message, field)
                                                : *access.MutableMessage(&message, field));
      case Field::CPPTYPE_INT32:
        return put(Number<int32_t>(), &Access::SetInt32, &Access::SetRepeatedInt32,
                   &Access::AddInt32);
      case Field::CPPTYPE_INT64:
        return put(Number<int64_t>(), &Access::SetInt64, &Access::SetRepeatedInt64,
                   &Access::AddInt64);
      case Field::CPPTYPE_UINT32:
        return put(Number<uint32_t>(), &Access::SetUInt32, &Access::SetRepeatedUInt32,
                   &Access::AddUInt32);
      case Field::CPPTYPE_UINT64:
        return put(Number<uint64_t>(), &Access::SetUInt64, &Access::SetRepeatedUInt64,
                   &Access::AddUInt64);
      case Field::CPPTYPE_FLOAT:
        return put(Number<float>(), &Access::SetFloat, &Access::SetRepeatedFloat,
                   &Access::AddFloat);
      case Field::CPPTYPE_DOUBLE:
        return put(Number<double>(), &Access::SetDouble, &Access::SetRepeatedDouble,
                   &Access::AddDouble);
      case Field::CPPTYPE_BOOL:
        return put(Below(2) == 0, &Access::SetBool, &Access::SetRepeatedBool, &Access::AddBool);
      case Field::CPPTYPE_ENUM:
        return put(Number<int>(), &Access::SetEnumValue, &Access::SetRepeatedEnumValue,
                   &Access::AddEnumValue);
      case Field::CPPTYPE_STRING:
        return;
    }
  }

  std::mt19937 dice_;
};

}  // namespace peertrain::test
