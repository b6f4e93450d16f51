// libpeertrain: describe a Model, Join a job, and Run your forward and backward pass.
// Start with worker.h.
#pragma once

#include "peertrain/eigen.h"
#include "peertrain/model.h"
#include "peertrain/optimizer.h"
#include "peertrain/placement.h"
#include "peertrain/proxy.h"
#include "peertrain/random.h"
#include "peertrain/recovery.h"
#include "peertrain/safetensors.h"
#include "peertrain/tensor.h"
#include "peertrain/worker.h"
#include "peertrain/worker_device.h"
