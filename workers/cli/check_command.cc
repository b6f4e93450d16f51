#include <memory>

#include "cli/commands.h"
#include "cli/flags.h"
#include "inspection/check.h"

namespace peertrain::trainer {

CommandAction DeclareCheck(CLI::App& command) {
  command.description("Report on a config's data, vectors and memory, without training");
  command.footer(
      "Any config value can be changed with --section.key VALUE.\n"
      "The exit status is 2 if training would be refused.");
  const auto options = std::make_shared<TrainOptions>();
  AddPath(command, "config", "FILE", options->config_file, "A spaCy config, filled or not")
      ->required();
  const auto strict = std::make_shared<bool>(false);
  command.add_flag("--strict", *strict, "Exit with 2 on a warning too");
  command
      .add_option("-w,--workers,--n-workers", options->placement.workers,
                  "How many the job will have (default: 1)")
      ->type_name("N")
      ->check(Count(kMaxWorkers));
  AddMaxMemory(command, options->max_memory);
  AddMicroBatch(command, options->micro_batch);
  AddPath(command, "--tokenizer", "DIR", options->tokenizer,
          "Take the tokenizer's rules from this spaCy pipeline");
  CLI::Option* const config_only = command.add_flag("--config-only")
                                       ->description("Do not read the corpora")
                                       ->excludes("--workers", "--max-memory", "--micro-batch");
  command.add_flag("--pretraining", options->pretrain, "Check the config for pretrain")
      ->needs(config_only);
  return [options, strict, config_only](const Invocation& invocation) {
    options->overrides = invocation.overrides;
    return *config_only ? CheckConfig(*options, *strict) : CheckJob(*options, *strict);
  };
}

}  // namespace peertrain::trainer
