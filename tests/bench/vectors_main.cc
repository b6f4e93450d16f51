// Loads the vectors that its argument names, and reads every row.

#include "program.h"
#include "vectors/vectors.h"

int main(int argc, char** argv) {
  using namespace peertrain::bench;
  const double start = Now();
  const auto loaded = peertrain::trainer::Vectors::Load(argc == 2 ? argv[1] : "");
  const double seconds = Now() - start;
  if (!loaded.ok()) {
    std::fprintf(stderr, "error: %s\n", std::string(loaded.status().message()).c_str());
    return peertrain::ExitStatus(loaded.status());
  }
  const peertrain::trainer::Vectors& vectors = **loaded;
  double sum = 0;
  for (int64_t row = 0; row < vectors.rows(); ++row) {
    for (int column = 0; column < vectors.width(); ++column) sum += vectors.Row(row)[column];
  }
  Report({{"seconds", seconds},
          {"private_bytes", ResidentBytes("RssAnon:")},
          {"keys", static_cast<double>(vectors.keys())},
          {"sum", sum}});
}
