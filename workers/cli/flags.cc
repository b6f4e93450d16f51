#include "cli/flags.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "config/wording.h"
#include "training/memory_bound.h"

namespace peertrain::trainer {

CLI::Validator Count(int most, int least) {
  const auto check = [=](const std::string& text) -> std::string {
    int count = 0;
    if (absl::SimpleAtoi(text, &count) && count >= least && count <= most) return "";
    return absl::StrCat(Excerpt(text), " is not a whole number from ", least, " to ", most);
  };
  return {check, ""};
}

CLI::Validator Seconds() {
  constexpr double kMaxIntervalSeconds = 1e6;
  const auto check = [](const std::string& text) -> std::string {
    double seconds = 0;
    if (absl::SimpleAtod(text, &seconds) && seconds >= 0 && seconds <= kMaxIntervalSeconds)
      return "";
    return absl::StrCat(Excerpt(text), " is not a number of seconds from 0 to ",
                        static_cast<int>(kMaxIntervalSeconds));
  };
  return {check, ""};
}

CLI::Validator NotEmpty() {
  return {[](const std::string& text) -> std::string { return text.empty() ? "is empty" : ""; },
          ""};
}

CLI::Option* AddPath(CLI::App& app, const std::string& names, const std::string& kind,
                     std::string& path, const std::string& help) {
  return app.add_option(names, path, help)->type_name(kind)->check(NotEmpty());
}

void AddGpus(CLI::App& app, std::string& gpus, const std::string& help) {
  app.add_option("--gpus", gpus, help)->type_name("LIST")->check(NotEmpty());
}

void AddMicroBatch(CLI::App& app, int& size) {
  constexpr int kMaxMicroBatch = 1 << 24;
  app.add_option("--micro-batch", size, "The most in one pass; with a transformer, word pieces")
      ->type_name("WORDS")
      ->check(Count(kMaxMicroBatch));
}

void AddMaxMemory(CLI::App& app, int64_t& bytes) {
  const auto take = [&bytes](const std::string& text) -> std::string {
    bytes = ParseMemorySize(text).value_or(0);
    return bytes > 0 ? "" : Excerpt(text) + " is not a size with a unit, such as 512M or 1.5G";
  };
  app.add_option("--max-memory")
      ->description("For each worker, such as 512M: cuts batches and streams corpora to fit")
      ->type_name("SIZE")
      ->check(CLI::Validator(take, ""));
}

}  // namespace peertrain::trainer
