// Usage: emulated_twins NAME planted|correct
#include <iostream>
#include <string_view>

#include "cuda_emulator/tests/twins.h"

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  peertrain::test::Twins twins = peertrain::test::KernelTwins();
  twins.merge(peertrain::test::HostTwins());
  const bool right = twins.at(argv[1])(std::string_view(argv[2]) == "planted");
  std::cout << (right ? "right results" : "wrong results");
  return right ? 0 : 1;
}
