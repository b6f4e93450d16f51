#pragma once

#include "peertrain/model.h"

namespace peertrain::trainer {

// Where layers find their parameters' values. The pointers are to the device's memory, and the
// values hold still for the length of a call into the model.
class ParamValues {
 public:
  virtual ~ParamValues() = default;

  virtual const float* Values(Param param) = 0;
};

// Where layers also leave their gradients.
class ParamGradients : public ParamValues {
 public:
  // Layers add to what is there.
  virtual float* Gradient(Param param) = 0;

  // Comes once for each parameter in a backward pass, as soon as the device has been given the
  // pass's whole share; Device::Submit starts it. With micro-batches, only the last pass's calls
  // mean that the gradient is complete.
  virtual void Push(Param param) = 0;
};

}  // namespace peertrain::trainer
