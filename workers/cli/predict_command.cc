#include <memory>

#include "cli/commands.h"
#include "cli/flags.h"
#include "peertrain/placement.h"
#include "training/predict.h"

namespace peertrain::trainer {

CommandAction DeclarePredict(CLI::App& command) {
  command.description("Annotate texts with a pipeline");
  command.alias("parse");
  const auto options = std::make_shared<InferenceOptions>();
  options->threads = UsableCores();
  AddPath(command, "model", "DIR", options->model, "A pipeline from peertrain or spaCy")
      ->required();
  AddPath(command, "input", "PATH", options->input,
          "A text on each line, JSONL, CSV, CoNLL or .spacy; or a folder")
      ->required();
  AddPath(command, "-o,--output", "FILE", options->output, "A .jsonl or .spacy file")->required();
  command
      .add_option("-w,--workers,--n-workers,--threads", options->threads,
                  "Threads (default: all cores); the output is the same for any")
      ->type_name("N")
      ->check(Count(kMaxThreads));
  return [options](const Invocation&) { return Predict(*options); };
}

}  // namespace peertrain::trainer
