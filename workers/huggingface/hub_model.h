// A pretrained transformer's files, as Hugging Face has them.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/statusor.h"

namespace peertrain::trainer {

// A file, or a stretch of one.
struct FilePart {
  std::string path;
  int64_t offset = 0;
  // Negative for all the rest.
  int64_t bytes = -1;
};

struct HubModel {
  // Where it is from, for people.
  std::string source;
  // The text of config.json.
  std::string config;
  // By file name.
  std::map<std::string, std::string> tokenizer;
  // In the safetensors format.
  FilePart weights;
};

// `name` is a folder, or a model on the Hub. That is taken from Hugging Face's cache, where
// Python's huggingface_hub is asked to put it if need be.
absl::StatusOr<HubModel> FindHubModel(const std::string& name);

}  // namespace peertrain::trainer
