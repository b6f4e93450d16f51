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
  // Whether kernels can read it where it lies: it is aligned, and no piece spans two parts.
  bool readable_in_place = false;

  void Append(const float* values, int64_t count) {
    parts.push_back(std::as_bytes(std::span(values, count)));
  }
  int64_t bytes() const;
};

// Goes through a payload, front to back.
class PayloadReader {
 public:
  PayloadReader(const Payload& payload, Device& device) : payload_(payload), device_(device) {}

  // Both require that `count` floats are left, and View that the payload is readable in place.
  void Read(int64_t count, float* to);
  const float* View(int64_t count);

 private:
  // At least one byte and at most `most`.
  std::span<const std::byte> Take(size_t most);

  const Payload& payload_;
  Device& device_;
  size_t next_part_ = 0;
  std::span<const std::byte> rest_;
};

}  // namespace peertrain
