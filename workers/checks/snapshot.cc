#include "checks/snapshot.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <sstream>

namespace peertrain::trainer {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

const std::byte* At(const Snapshot& snapshot, int64_t element) {
  return snapshot.bytes.data() + element * snapshot.type.size;
}

double ToleranceAt(const Snapshot& snapshot, int64_t element) {
  if (snapshot.tolerances.empty() || !snapshot.inset.Holds(element)) return 0;
  return snapshot.tolerances[(element - snapshot.inset.first) / snapshot.inset.stride];
}

// As a share of the tolerance.
double ErrorAt(const Snapshot& expected, const Snapshot& actual, int64_t element) {
  const double tolerance = ToleranceAt(expected, element);
  if (tolerance == kInfinity) return 0;
  if (expected.type.value == nullptr) return kInfinity;
  const double wanted = expected.type.value(At(expected, element));
  const double found = expected.type.value(At(actual, element));
  if (wanted == found || (std::isnan(wanted) && std::isnan(found))) return 0;
  const double error = std::abs(wanted - found);
  return tolerance > 0 && std::isfinite(error) ? error / tolerance : kInfinity;
}

std::string Describe(const Snapshot& expected, const Snapshot& actual, int64_t element) {
  const Inset& inset = expected.inset;
  std::ostringstream text;
  text.precision(9);
  if (inset.Holds(element)) {
    const int64_t place = element - inset.first;
    text << expected.name << '[' << place / inset.stride << ", " << place % inset.stride << ']';
  } else {
    text << "the memory beside " << expected.name;
  }
  if (const auto value = expected.type.value) {
    text << " is " << value(At(actual, element)) << ", not " << value(At(expected, element));
  } else {
    text << " differs";
  }
  return text.str();
}

// Calls visit(a[i], b[i], element) where they are not the same.
template <typename Visit>
void ForDiffering(const std::vector<Snapshot>& a, const std::vector<Snapshot>& b,
                  const Visit& visit) {
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i].bytes == b[i].bytes) continue;
    for (int64_t element = 0; element < a[i].inset.allocated; ++element) {
      if (!a[i].type.same(At(a[i], element), At(b[i], element))) visit(a[i], b[i], element);
    }
  }
}

}  // namespace

Difference Compare(const std::vector<Snapshot>& expected, const std::vector<Snapshot>& actual) {
  Difference difference;
  ForDiffering(expected, actual, [&](const Snapshot& a, const Snapshot& b, int64_t element) {
    const double error = ErrorAt(a, b, element);
    difference.worst_error = std::max(difference.worst_error, error);
    if (error > 1 && difference.description.empty()) {
      difference.description = Describe(a, b, element);
    }
  });
  return difference;
}

std::string CompareBits(const std::vector<Snapshot>& first, const std::vector<Snapshot>& second) {
  std::string description;
  ForDiffering(first, second, [&](const Snapshot& a, const Snapshot& b, int64_t element) {
    if (description.empty()) description = Describe(a, b, element);
  });
  return description;
}

}  // namespace peertrain::trainer
