// Asks a Python interpreter for its spaCy's tokenizer rules, and caches the answer.
#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace peertrain::trainer {

struct PythonRules {
  // Empty if the interpreter has no spaCy.
  std::string spacy_version;
  // A `tokenizer` file. Empty if that spaCy lacks the language.
  std::string bytes;
};

// $PEERTRAIN_PYTHON, or else "python3".
std::string PythonName();

// The absolute path of the program `name`, looked up in $PATH unless it has a slash. Empty if there
// is none.
std::string FindProgram(const std::string& name);

// `python` is an absolute path. A cached answer holds until the interpreter, its environment or
// one of its package folders changes. Works without a cache where none can be written.
absl::StatusOr<PythonRules> AskPython(const std::string& python, const std::string& lang);

}  // namespace peertrain::trainer
