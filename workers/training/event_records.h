// The bytes of a TensorBoard event file: TFRecords that each hold a `tensorflow.Event`.
#pragma once

#include <string>

#include "training/metrics_history.h"

namespace peertrain::trainer {

// Times are in seconds since 1970.

// Begins a file. It marks a restart, at which TensorBoard's Python reader forgets earlier files.
std::string OpeningEvents(double time);

// The row's finite figures, as scalars whose step is its batches.
std::string ScalarsEvent(const MetricsRow& row, double time);

}  // namespace peertrain::trainer
