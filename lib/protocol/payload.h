#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "device/device.h"

namespace peertrain {

// A message's floats, left where they lie. Parts that arrive can end anywhere, even within a float.
struct Payload {
  std::vector<std::span<const std::byte>> parts;
  // Keeps alive the parts that are not a tensor's own memory. A tensor's memory needs no keeping:
  // the protocol leaves it unchanged until the receiver has shown that it has the message.
  std::shared_ptr<const void> storage;

  void Append(const float* values, int64_t count) {
    parts.push_back(std::as_bytes(std::span(values, count)));
  }
  int64_t bytes() const;
};

// Copies a payload out, front to back.
class PayloadReader {
 public:
  PayloadReader(const Payload& payload, Device& device) : payload_(payload), device_(device) {}

  // Requires that `count` floats are left.
  void Read(int64_t count, float* to);

 private:
  const Payload& payload_;
  Device& device_;
  size_t next_part_ = 0;
  std::span<const std::byte> rest_;
};

}  // namespace peertrain
