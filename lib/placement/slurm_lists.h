// Slurm's short ways of writing a list. Each function gives nothing for text that is malformed.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace peertrain {

// "2(x3),1" is 2, 2, 2 and 1.
std::vector<int> ExpandSlurmCounts(std::string_view text);

// "gpu[08-10,12],big" is gpu08, gpu09, gpu10, gpu12 and big.
std::vector<std::string> ExpandSlurmHosts(std::string_view text);

}  // namespace peertrain
