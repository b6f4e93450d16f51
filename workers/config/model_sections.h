#pragma once

#include <string>
#include <vector>

#include "config/architectures.h"
#include "config/section.h"
#include "config/sources.h"
#include "spacy_io/pipeline_layout.h"

namespace peertrain::trainer {

// Reads [nlp], and returns the language.
std::string ReadNlpSection(Section nlp);

// Reads [nlp] and [components]. `vector_switches` is as in ReadEncoder, for the new encoders.
PipelineLayout ReadTrainedLayout(ConfigReader& reader, const Origins& origins,
                                 std::vector<std::string>& vector_switches);
// Leaves without a head the components that peertrain cannot run, and those `left_out`.
PipelineLayout ReadPredictingLayout(ConfigReader& reader, const std::vector<std::string>& left_out);

}  // namespace peertrain::trainer
