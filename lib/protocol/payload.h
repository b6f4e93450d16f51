#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include "device/device.h"

namespace peertrain {

// A message's encoded floats, left where they lie. Parts that arrive can end anywhere, even within
// a float.
struct Payload {
  ByteParts parts;
  // Keeps alive the parts that are not a tensor's own memory. A tensor's memory needs no keeping:
  // the protocol leaves it unchanged until the receiver has shown that it has the message.
  std::shared_ptr<const void> storage;
  // Whether kernels can read it where it lies: it is aligned, and no piece spans two parts. A
  // gradient that a worker sends to itself is so, and is fp32 in the device's memory.
  bool readable_in_place = false;
  // Set while the parts are still being copied from a GPU. Wait for it before sending them.
  std::shared_ptr<const Fence> fence;

  static Payload Of(Exported exported) {
    return {.parts = std::move(exported.parts),
            .storage = std::move(exported.storage),
            .fence = std::move(exported.fence)};
  }

  void Append(const float* values, int64_t count) {
    parts.push_back(std::as_bytes(std::span(values, count)));
  }
  int64_t bytes() const;
};

// Goes through a payload that is readable in place, front to back.
class PayloadReader {
 public:
  explicit PayloadReader(const Payload& payload) : payload_(payload) {}

  // Requires that `count` floats are left.
  const float* View(int64_t count);

 private:
  const Payload& payload_;
  size_t next_part_ = 0;
  std::span<const std::byte> rest_;
};

}  // namespace peertrain
