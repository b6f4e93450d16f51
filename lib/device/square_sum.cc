#include <cmath>
#include <limits>

#include "device/device.h"

namespace peertrain {

double SquareSum::Total() const {
  if (bins.back() != 0) return std::numeric_limits<double>::infinity();
  // A float is its significand times 2^(exponent − 150). Denormals, in bin 0, count as zero.
  double total = 0;
  for (int bin = 1; bin < 255; ++bin)
    total += std::ldexp(static_cast<double>(bins[bin]), bin - 150);
  return total;
}

}  // namespace peertrain
