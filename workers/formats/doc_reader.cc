#include "formats/doc_reader.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "absl/strings/ascii.h"
#include "base/status.h"
#include "formats/data_file.h"
#include "io/files.h"

namespace peertrain::trainer {
namespace {

namespace fs = std::filesystem;

// What lies beside a corpus to describe it.
bool IsAboutData(const fs::path& path) {
  const std::string stem = absl::AsciiStrToLower(path.stem().string());
  return LowerExtension(path) == ".md" || stem == "readme" || stem == "license" ||
         stem == "licence";
}

absl::Status CollectFiles(const fs::path& dir, std::set<fs::path>& visited,
                          std::vector<std::string>& found) {
  std::error_code error;
  if (!visited.insert(fs::canonical(dir, error)).second) return absl::OkStatus();
  std::set<fs::path> entries;
  for (fs::directory_iterator entry(dir, error), end; !error && entry != end;
       entry.increment(error)) {
    if (!entry->path().filename().string().starts_with('.')) entries.insert(entry->path());
  }
  if (error) return BadInput("cannot read ", dir.string(), ": ", error.message(), ".");
  for (const fs::path& path : entries) {
    if (fs::is_directory(path, error)) {
      RETURN_IF_ERROR(CollectFiles(path, visited, found));
    } else if (!IsAboutData(path)) {
      found.push_back(path);
    }
  }
  return absl::OkStatus();
}

class FilesReader : public DocReader {
 public:
  FilesReader(Tokenizer& tokenizer, const ReadOptions& options)
      : tokenizer_(tokenizer), options_(options) {}

  absl::Status List(const std::string& path) {
    ASSIGN_OR_RETURN(paths_, ListDataFiles(path));

    // As in spaCy. The others are often what the .spacy files were made from.
    const auto is_docbin = [](const std::string& file) { return LowerExtension(file) == ".spacy"; };
    const auto others = std::stable_partition(paths_.begin(), paths_.end(), is_docbin);
    if (others == paths_.begin()) return absl::OkStatus();
    const int64_t count = paths_.end() - others;
    flaws_.unread_files = {count, {others, others + std::min<int64_t>(count, Flaw::kExamples)}};
    paths_.erase(others, paths_.end());
    return absl::OkStatus();
  }

  absl::StatusOr<std::optional<AnnotatedDoc>> Next() override {
    while (true) {
      if (file_) {
        absl::StatusOr<std::optional<AnnotatedDoc>> doc = file_->Next();
        if (!doc.ok()) return doc;
        most_held_bytes_ = std::max(most_held_bytes_, file_->HeldBytes());
        if (*doc) return doc;
        file_.reset();
      }
      if (next_path_ == paths_.size()) return std::nullopt;
      ASSIGN_OR_RETURN(file_, DataFile::Open({paths_[next_path_++], tokenizer_, options_, flaws_}));
      most_held_bytes_ = std::max(most_held_bytes_, file_->HeldBytes());
    }
  }

  std::string Place() const override { return file_ ? file_->Place() : paths_.back(); }

 private:
  Tokenizer& tokenizer_;
  const ReadOptions options_;
  std::vector<std::string> paths_;
  size_t next_path_ = 0;
  std::unique_ptr<DataFile> file_;
};

}  // namespace

absl::StatusOr<std::vector<std::string>> ListDataFiles(const std::string& path) {
  std::error_code ignored;
  if (!fs::is_directory(path, ignored)) return std::vector{path};
  std::set<fs::path> visited;
  std::vector<std::string> paths;
  RETURN_IF_ERROR(CollectFiles(path, visited, paths));
  if (paths.empty()) return BadInput("the folder ", path, " has no data files. Check the path.");
  return paths;
}

absl::StatusOr<std::unique_ptr<DocReader>> DocReader::Open(const std::string& path,
                                                           Tokenizer& tokenizer,
                                                           const ReadOptions& options) {
  auto reader = std::make_unique<FilesReader>(tokenizer, options);
  RETURN_IF_ERROR(reader->List(path));
  return reader;
}

}  // namespace peertrain::trainer
