// The calls that CheckKernels makes.
#pragma once

#include <functional>
#include <sstream>
#include <string>
#include <vector>

#include "checks/trial.h"

namespace peertrain::trainer {

struct Case {
  std::string kernel;
  std::string shape;
  Values values;
  Rows rows;
  // Makes the arguments, calls the kernel once, and says what errors its results may have.
  std::function<void(Trial&)> run;
};

// More than a CUDA grid's second dimension can hold, like the rows of the largest batches.
inline constexpr int kVeryManyRows = 70001;

// `large` is as in KernelCheckOptions.
void AddMatrixCases(bool large, std::vector<Case>& cases);
void AddBlockCases(bool large, std::vector<Case>& cases);
void AddStateCases(bool large, std::vector<Case>& cases);
void AddOutputCases(bool large, std::vector<Case>& cases);
void AddTransformerCases(bool large, std::vector<Case>& cases);
void AddAttentionCases(bool large, std::vector<Case>& cases);

template <typename... Parts>
std::string Join(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

}  // namespace peertrain::trainer
