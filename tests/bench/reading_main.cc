// Reads all documents of a path, and prints what that took as JSON.

#include <chrono>
#include <cstdio>
#include <fstream>

#include "base/status.h"
#include "formats/doc_reader.h"
#include "text/rule_source.h"

namespace peertrain::trainer {
namespace {

double Seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// getrusage would count the peak of the parent, too.
double PeakBytes() {
  std::ifstream status("/proc/self/status");
  double kibibytes = 0;
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  status >> kibibytes;
  return 1024 * kibibytes;
}

absl::Status ReadAll(const std::string& path) {
  ASSIGN_OR_RETURN(const ChosenRules rules, ChooseRules("", "en"));
  ASSIGN_OR_RETURN(Tokenizer tokenizer, Tokenizer::Create(rules.bytes, rules.description));
  const double start = Seconds();
  ASSIGN_OR_RETURN(const auto reader, DocReader::Open(path, tokenizer));
  size_t tokens = 0;
  while (true) {
    ASSIGN_OR_RETURN(const std::optional<AnnotatedDoc> doc, reader->Next());
    if (!doc) break;
    tokens += doc->source.tokens.size();
  }
  std::printf(R"({"seconds": %f, "peak_bytes": %f, "tokens": %zu})"
              "\n",
              Seconds() - start, PeakBytes(), tokens);
  return absl::OkStatus();
}

}  // namespace
}  // namespace peertrain::trainer

int main(int argc, char** argv) {
  const absl::Status status = argc == 2 ? peertrain::trainer::ReadAll(argv[1])
                                        : peertrain::BadInput("usage: reading_bench PATH");
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.ToString().c_str());
  return peertrain::ExitStatus(status);
}
