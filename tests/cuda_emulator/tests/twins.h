#pragma once

#include <map>
#include <string>

namespace peertrain::test {

// Small programs by name, each with one mistake that it makes only if it is `planted`. They return
// whether their results were right.
using Twins = std::map<std::string, bool (*)(bool planted)>;

Twins KernelTwins();
Twins HostTwins();

}  // namespace peertrain::test
