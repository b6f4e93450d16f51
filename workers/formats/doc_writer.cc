#include "formats/doc_writer.h"

#include <filesystem>

#include "base/status.h"
#include "formats/docbin_writer.h"
#include "formats/jsonl_writer.h"
#include "io/files.h"

namespace peertrain::trainer {

absl::StatusOr<std::unique_ptr<DocWriter>> DocWriter::Open(const std::string& path) {
  const std::string extension = LowerExtension(path);
  if (extension != ".jsonl" && extension != ".spacy") {
    return BadInput("cannot tell in which format to write ", path,
                    ". End its name in .jsonl or .spacy.");
  }
  ASSIGN_OR_RETURN(std::unique_ptr<AtomicFile> file, AtomicFile::Create(path));
  return extension == ".spacy" ? MakeDocBinWriter(std::move(file))
                               : MakeJsonlWriter(std::move(file));
}

absl::Status CheckSparesInput(const std::string& input, const std::string& output) {
  std::error_code absent;
  if (output.empty()) return absl::OkStatus();
  if (std::filesystem::equivalent(input, output, absent)) {
    return BadInput("--output ", output, " would replace the input: name another file");
  }
  std::filesystem::path folder =
      std::filesystem::weakly_canonical(std::filesystem::absolute(output, absent), absent);
  while (folder.has_relative_path()) {
    folder = folder.parent_path();
    if (std::filesystem::equivalent(input, folder, absent)) {
      return BadInput("--output ", output, " lies among the inputs in ", input,
                      ": name a file outside that folder");
    }
  }
  return absl::OkStatus();
}

}  // namespace peertrain::trainer
