#pragma once

#include <optional>
#include <string>

#include "config/config.h"
#include "config/section.h"

namespace peertrain::trainer {

BatcherConfig ReadBatcher(Section section);
OptimizerConfig ReadOptimizer(Section section);
inline constexpr Bounds kDropoutBounds{0, 1 - 1e-6, "from 0 to below 1"};

// The corpus whose section `key` names, with its path and limit. `section` gets that section.
CorpusConfig OpenCorpus(ConfigReader& reader, Section& holder, const std::string& key,
                        std::optional<Section>& section);

// Reads [training] and the corpora that it names.
TrainingConfig ReadTrainingSections(ConfigReader& reader, const PipelineLayout& layout);

}  // namespace peertrain::trainer
