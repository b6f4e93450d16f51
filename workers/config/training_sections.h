#pragma once

#include "config/config.h"
#include "config/section.h"

namespace peertrain::trainer {

// Reads [training], [initialize] and the corpora that training names.
TrainingConfig ReadTrainingSections(ConfigReader& reader, const PipelineLayout& layout);

}  // namespace peertrain::trainer
