// A component's `cfg` file, in which all but an NER keep their labels.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "schema/model_spec.h"

namespace peertrain::trainer {

// spaCy takes the other settings from the config.
std::string SerializeCfg(const HeadSpec& head, std::span<const std::string> labels);

// Returns the labels, which are none for an NER, and sets what else the file says of `head`.
absl::StatusOr<std::vector<std::string>> ParseCfg(const std::string& text, HeadSpec& head);

// Refuses a morphologizer's label whose part of speech spaCy does not have.
absl::Status CheckPartOfSpeech(std::string_view label);

}  // namespace peertrain::trainer
