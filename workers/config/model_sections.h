#pragma once

#include "config/section.h"
#include "spacy_io/pipeline.h"

namespace peertrain::trainer {

enum class Purpose { kTrain, kPredict };

// Reads [nlp] and [components].
PipelineLayout ReadModelSections(ConfigReader& reader, Purpose purpose);

}  // namespace peertrain::trainer
