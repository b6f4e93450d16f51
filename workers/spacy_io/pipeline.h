// A spaCy pipeline directory.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "huggingface/hub_model.h"
#include "io/files.h"
#include "spacy_io/moves.h"
#include "spacy_io/pipeline_layout.h"
#include "vectors/vectors.h"

namespace peertrain::trainer {

// By relative path.
using FileContents = std::map<std::string, std::string>;

struct Pipeline {
  // With the heads' labels and classes filled in.
  PipelineLayout layout;
  // The text of config.cfg.
  std::string config;
  // The bytes of the `tokenizer` file.
  std::string tokenizer;
  // Each head knows the first of its kind.
  Labels labels;
  Moves moves;
  SpacyTensors tensors;
  // A JSON object for meta.json. Empty for none.
  std::string performance;
  // These two are the same in all of a job's saves. The first has the carried components' files and
  // those of the vocab. The second may be null.
  std::shared_ptr<FileContents> kept = std::make_shared<FileContents>();
  std::shared_ptr<const Vectors> vectors;
  // With a transformer: its files, and for saving its weights as a safetensors file.
  std::shared_ptr<const HubModel> transformer;
  FileParts transformer_weights;
};

// Refuses a name that cannot be a folder of the pipeline.
absl::Status CheckComponentName(const std::string& name);

// The text of the directory's config.cfg, which the caller parses into a PipelineLayout. Refuses
// what is not a pipeline directory, and one that a newer peertrain wrote in another format.
absl::StatusOr<std::string> ReadPipelineConfig(const std::string& dir);

// Reads what predictions depend on, but for the norms. Checks every tensor against the layout.
absl::StatusOr<Pipeline> ReadPipeline(const std::string& dir, const PipelineLayout& layout);

// All of the pipeline's files but the kept ones, the vectors and the one with a transformer.
FileContents SerializePipeline(const Pipeline& pipeline);

// Creates or replaces `dir`, which lies beside `staging`. Whatever happens, even a kill or a full
// disk, `dir` is afterwards the old pipeline or the new one, whole. With `again`, the old one is
// from the same job, so that its kept files and vectors need not be written once more.
absl::Status WritePipeline(const std::string& dir, const Pipeline& pipeline,
                           const FileContents& serialized, const StagingFolder& staging,
                           bool again);
// The same for its transformer alone, as a Hugging Face folder.
absl::Status WriteTransformer(const std::string& dir, const Pipeline& pipeline,
                              const StagingFolder& staging);

}  // namespace peertrain::trainer
