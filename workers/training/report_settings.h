#pragma once

#include <vector>

#include "training/html_report.h"
#include "training/training_loop.h"

namespace peertrain::trainer {

// The settings that tell one job from another at a glance.
std::vector<ReportSetting> MainSettings(const TrainingParts& parts);

}  // namespace peertrain::trainer
