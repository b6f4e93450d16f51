#pragma once

#include <cstdio>
#include <filesystem>
#include <string>

namespace peertrain::test {

struct Outcome {
  bool succeeded = false;
  std::string output;

  bool Says(const std::string& text) const { return output.find(text) != std::string::npos; }
};

// Runs a program that lies beside this one. `variables` and `command` are for the shell.
inline Outcome RunChild(const std::string& variables, const std::string& command) {
  const std::string folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  FILE* child = popen(
      ("ulimit -c 0; " + variables + " exec '" + folder + "'/" + command + " 2>&1").c_str(), "r");
  Outcome outcome;
  if (child == nullptr) return outcome;
  for (int c = 0; (c = std::fgetc(child)) != EOF;) outcome.output += static_cast<char>(c);
  outcome.succeeded = pclose(child) == 0;
  return outcome;
}

}  // namespace peertrain::test
