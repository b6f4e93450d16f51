#pragma once

#include <cstdint>
#include <deque>

namespace peertrain::trainer {

// First in, first out. Numbers take a byte for each 7 bits, and memory is freed as they leave.
class NumberQueue {
 public:
  void Push(uint32_t number) {
    for (; number >= 0x80; number >>= 7) bytes_.push_back(number | 0x80);
    bytes_.push_back(number);
  }

  // Requires one.
  uint32_t Pop() {
    uint32_t number = 0;
    for (int shift = 0;; shift += 7) {
      const uint32_t byte = bytes_.front();
      bytes_.pop_front();
      number |= (byte & 0x7F) << shift;
      if (byte < 0x80) return number;
    }
  }

  int64_t bytes() const { return std::ssize(bytes_); }

 private:
  std::deque<uint8_t> bytes_;
};

}  // namespace peertrain::trainer
