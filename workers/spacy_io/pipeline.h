// A spaCy pipeline directory of a tok2vec and a ner that listens to it.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "io/files.h"
#include "schema/model_spec.h"
#include "spacy_io/moves.h"
#include "text/lexicon.h"

namespace peertrain::trainer {

// What the pipeline's config says.
struct PipelineLayout {
  std::string lang = "en";
  std::string tok2vec_name = "tok2vec";
  std::string ner_name = "ner";
  ModelSpec spec;
};

struct Pipeline {
  PipelineLayout layout;
  // The text of config.cfg.
  std::string config;
  // The bytes of the `tokenizer` file.
  std::string tokenizer;
  NormTable norms;
  Moves moves;
  SpacyTensors tensors;
  // A JSON object for meta.json, such as ScoresToJson's. Empty for none.
  std::string performance;
};

// Refuses a name that cannot be a folder of the pipeline.
absl::Status CheckComponentName(const std::string& name);

// The text of the directory's config.cfg, which the caller parses into a PipelineLayout. Refuses
// what is not a pipeline directory, and one that a newer peertrain wrote in another format.
absl::StatusOr<std::string> ReadPipelineConfig(const std::string& dir);

// Checks every tensor's shape against the layout.
absl::StatusOr<Pipeline> ReadPipeline(const std::string& dir, const PipelineLayout& layout);

// Creates or replaces `dir`, which lies beside `staging`. Whatever happens, even a kill or a full
// disk, `dir` is afterwards the old pipeline or the new one, whole.
absl::Status WritePipeline(const std::string& dir, const Pipeline& pipeline,
                           const StagingFolder& staging);

}  // namespace peertrain::trainer
