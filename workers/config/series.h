#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace peertrain::trainer {

class Section;

// A number for each step from 0 on. Pure, so any thread may call it.
using Series = std::function<double(int64_t step)>;

// Reads `key` as a number, a list whose last number lasts, or one of Thinc's schedules.
// The series is never negative.
Series ReadSeries(Section& section, const std::string& key);

}  // namespace peertrain::trainer
