// A transformer's weights on their way from its file into a job, and back into one.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "nn/params.h"
#include "peertrain/model.h"
#include "spacy_io/pipeline.h"

namespace peertrain::trainer {

// It holds no values but the pooler's: they are read and written from where they lie.
class TransformerWeights {
 public:
  // Names a tensor that is missing, misshapen or not finite. Without a transformer in the pipeline,
  // the result changes nothing and has no file.
  static absl::StatusOr<TransformerWeights> Open(const Pipeline& pipeline);

  // Of the weights, the config and the tokenizer.
  uint64_t digest() const { return digest_; }

  // `model`, in which the transformer starts from the file's values.
  Model Starting(const Model& model) const;
  // A safetensors file of the bare model. It refers to this, and to the values in host memory.
  FileParts AsFile(const Model& model, ParamValues& values) const;

 private:
  uint64_t digest_ = 0;
  // By HuggingFaceName.
  std::map<std::string, Initializer> stored_;
  std::string header_;
  // spaCy has no use for it, but loads no BERT or RoBERTa without one. Zeros if the file had none.
  std::vector<float> pooler_;
};

}  // namespace peertrain::trainer
