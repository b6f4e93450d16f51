#pragma once

#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "base/check.h"

namespace peertrain::test {

// For LLVMFuzzerInitialize: puts valid inputs into the corpus, which is the first folder among the
// arguments. Seeds that the program makes cannot fall behind the format.
inline void WriteSeeds(int argc, char** argv, const std::vector<std::string>& seeds) {
  for (int argument = 1; argument < argc; ++argument) {
    const std::filesystem::path corpus = argv[argument];
    if (!std::filesystem::is_directory(corpus)) continue;
    for (size_t i = 0; i < seeds.size(); ++i) {
      std::ofstream file(corpus / ("seed-" + std::to_string(i)), std::ios::binary);
      PEERTRAIN_CHECK((file << seeds[i]).flush().good());
    }
    return;
  }
}

}  // namespace peertrain::test
