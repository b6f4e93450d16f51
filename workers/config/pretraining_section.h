#pragma once

#include <string>
#include <vector>

#include "config/config.h"
#include "config/section.h"
#include "config/sources.h"

namespace peertrain::trainer {

// Reads [pretraining] and what it names, as LoadPretrainingConfig says. Other components are not
// looked at. `vector_switches` is as in ReadEncoder.
void ReadPretrainingSections(ConfigReader& reader, const Origins& origins,
                             std::vector<std::string>& vector_switches, Config& config);

}  // namespace peertrain::trainer
