// Kinds of flags that several commands have. Completion goes by a flag's type name: it offers
// files for FILE and PATH, folders for DIR, and the choices of a|b|c.
#pragma once

#include <CLI/CLI.hpp>
#include <string>

namespace peertrain::trainer {

CLI::Validator Count(int most, int least = 1);
CLI::Validator Seconds();
// An unset shell variable must not read as a flag that was left out.
CLI::Validator NotEmpty();

CLI::Option* AddPath(CLI::App& app, const std::string& names, const std::string& kind,
                     std::string& path, const std::string& help);
void AddGpus(CLI::App& app, std::string& gpus, const std::string& help);

void AddMaxMemory(CLI::App& app, int64_t& bytes);
void AddMicroBatch(CLI::App& app, int& size);

}  // namespace peertrain::trainer
