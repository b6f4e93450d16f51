#include <memory>

#include "cli/commands.h"
#include "cli/flags.h"
#include "peertrain/placement.h"
#include "training/inference.h"

namespace peertrain::trainer {

CommandAction DeclareEvaluate(CLI::App& command) {
  command.description("Score a pipeline on annotated documents");
  const auto options = std::make_shared<InferenceOptions>();
  options->threads = UsableCores();
  AddPath(command, "model", "DIR", options->model, "A pipeline from peertrain or spaCy")
      ->required();
  AddPath(command, "data", "PATH", options->input,
          ".spacy, JSONL, CoNLL, CoNLL-U or CSV; or a folder")
      ->required();
  AddPath(command, "-o,--output", "FILE", options->output, "Also write the scores as JSON");
  return [options](const Invocation&) { return Evaluate(*options); };
}

}  // namespace peertrain::trainer
