#pragma once

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "subwords/tokenizer_spec.h"

namespace peertrain::trainer {

// Takes the arguments of SubwordTokenizer::Create.
absl::StatusOr<TokenizerSpec> ReadTokenizerFiles(const std::map<std::string, std::string>& files,
                                                 const std::string& model_type,
                                                 const std::string& source);

}  // namespace peertrain::trainer
