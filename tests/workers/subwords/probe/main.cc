// Usage: subword_probe FOLDER MODEL_TYPE TEXTS
//
// TEXTS is a file in which the byte 0xFF ends each text. Prints the tokenizer's size and maximum
// length, and then a line for each text with the id, begin and end of every piece.
#include <chrono>
#include <filesystem>
#include <iostream>

#include "base/status.h"
#include "io/files.h"
#include "subwords/subword_tokenizer.h"

namespace peertrain::trainer {
namespace {

absl::Status Run(const std::vector<std::string>& args) {
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;
  if (args.size() != 3) return BadInput("usage: subword_probe FOLDER MODEL_TYPE TEXTS");
  std::map<std::string, std::string> files;
  for (const char* name : kTokenizerFiles) {
    const std::string path = args[0] + "/" + name;
    if (!std::filesystem::exists(path)) continue;
    ASSIGN_OR_RETURN(files[name], ReadFile(path));
  }
  Clock::time_point start = Clock::now();
  ASSIGN_OR_RETURN(const auto tokenizer, SubwordTokenizer::Create(files, args[1], args[0]));
  const Seconds loading = Clock::now() - start;
  std::cout << tokenizer->size() << ' ' << tokenizer->max_length() << '\n';

  ASSIGN_OR_RETURN(const std::string texts, ReadFile(args[2]));
  std::vector<Subword> pieces;
  Seconds splitting{};
  size_t begin = 0;
  for (size_t end = texts.find('\xFF'); end != std::string::npos; end = texts.find('\xFF', begin)) {
    start = Clock::now();
    tokenizer->Split(std::string_view(texts).substr(begin, end - begin), pieces);
    splitting += Clock::now() - start;
    std::string line;
    for (const Subword& piece : pieces) {
      absl::StrAppend(&line, piece.id, " ", piece.begin, " ", piece.end, " ");
    }
    std::cout << line << '\n';
    begin = end + 1;
  }
  std::cerr << "loaded " << tokenizer->bytes() << " bytes in " << loading.count() << " s, split "
            << texts.size() << " bytes in " << splitting.count() << " s\n";
  return absl::OkStatus();
}

}  // namespace
}  // namespace peertrain::trainer

int main(int argc, char** argv) {
  const absl::Status status = peertrain::trainer::Run({argv + 1, argv + argc});
  if (!status.ok()) std::cerr << status.message() << '\n';
  return peertrain::ExitStatus(status);
}
