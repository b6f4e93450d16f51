#include <memory>

#include "cli/commands.h"
#include "cli/flags.h"
#include "training/convert.h"

namespace peertrain::trainer {

CommandAction DeclareConvert(CLI::App& command) {
  command.description("Write annotated data as a .spacy file, or as JSONL");
  const auto options = std::make_shared<ConvertOptions>();
  AddPath(command, "input", "PATH", options->input,
          "JSONL, CoNLL, CoNLL-U, CSV, spaCy 2's JSON, text or .spacy; or a folder")
      ->required();
  AddPath(command, "-o,--output", "FILE", options->output, "A .spacy or .jsonl file")->required();
  AddPath(command, "--tokenizer", "DIR", options->tokenizer,
          "Cut texts that have no tokens by the rules of this spaCy pipeline");
  command.add_option("-l,--lang", options->lang, "Or by this language's rules (default: en)")
      ->type_name("CODE")
      ->check(NotEmpty())
      ->excludes("--tokenizer");
  return [options](const Invocation&) { return Convert(*options); };
}

}  // namespace peertrain::trainer
