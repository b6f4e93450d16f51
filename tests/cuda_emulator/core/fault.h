#pragma once

#include <sstream>
#include <string>

namespace peertrain::emulator {

template <typename... Parts>
std::string Text(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

[[noreturn]] void Die(const std::string& message);

// Says what the program did wrong and what it was doing, and aborts.
template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void Fault(Parts... parts) {
  Die(Text(parts...));
}

// The function, file and line of an instruction, as far as addr2line knows them.
std::string DescribeCode(const void* address);

}  // namespace peertrain::emulator
