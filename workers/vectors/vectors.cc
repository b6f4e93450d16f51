#include "vectors/vectors.h"

#include <filesystem>

#include "base/status.h"
#include "text/pipeline_path.h"
#include "vectors/vector_cache.h"
#include "vectors/vocab_folder.h"

namespace peertrain::trainer {
namespace {

namespace fs = std::filesystem;

class SharedVectors final : public Vectors {
 public:
  // An empty table.
  SharedVectors() = default;
  SharedVectors(const std::string& source, MappedVectors mapped)
      : mapped_(std::move(mapped)), config_(VectorsConfig(mapped_.index.attr)) {
    for (std::string& warning : mapped_.index.warnings) {
      warning = absl::StrCat(source, ": ", warning);
    }
  }

  int64_t rows() const override { return mapped_.table.rows; }
  int width() const override { return mapped_.table.width; }
  int64_t keys() const override { return mapped_.index.header.keys; }
  std::string attr() const override { return mapped_.index.attr; }
  uint64_t digest() const override { return mapped_.index.header.digest; }

  int64_t Find(uint64_t key) const override { return rows() > 0 ? mapped_.index.Find(key) : -1; }
  const float* Row(int64_t row) const override {
    return reinterpret_cast<const float*>(mapped_.table.data) + row * width();
  }

  std::map<std::string, std::string_view> VocabFiles() const override {
    if (rows() == 0) return {};
    return {{"vectors", mapped_.table_file->bytes()},
            {"key2row", mapped_.index.key2row},
            {"vectors.cfg", config_}};
  }
  std::vector<std::string_view> Words() const override { return mapped_.index.Words(); }

  std::string format() const override { return mapped_.index.format; }
  std::vector<std::string> warnings() const override { return mapped_.index.warnings; }

 private:
  MappedVectors mapped_ = {.index = {.format = "spaCy", .attr = "ORTH"}};
  std::string config_;
};

bool IsVocabFolder(const fs::path& folder) {
  std::error_code ignored;
  return fs::exists(folder / "key2row", ignored) || fs::exists(folder / "strings.json", ignored);
}

// A file, or a vocab folder that may not exist.
absl::StatusOr<fs::path> LocateVectors(const fs::path& source) {
  std::error_code ignored;
  const fs::file_status status = fs::status(source, ignored);
  if (fs::is_regular_file(status)) {
    const fs::path folder = fs::absolute(source, ignored).parent_path();
    return source.filename() == "vectors" && IsVocabFolder(folder) ? folder : source;
  }
  if (fs::exists(status) && !fs::is_directory(status)) {
    return BadInput(source.string(), " is a pipe or a device. Save the vectors in a file.");
  }
  if (IsVocabFolder(source / "vocab")) return source / "vocab";
  if (fs::exists(status) && IsVocabFolder(source)) return source;
  ASSIGN_OR_RETURN(const std::string pipeline, FindPipeline(source));
  return fs::path(pipeline) / "vocab";
}

absl::StatusOr<bool> HasTable(const fs::path& folder) {
  RETURN_IF_ERROR(ReadVectorsAttr(folder).status());
  std::error_code ignored;
  const std::string path = folder / "vectors";
  // An empty map takes one byte. More than that needs a table.
  const uintmax_t key_bytes = fs::file_size(folder / "key2row", ignored);
  if (!fs::exists(path, ignored) && (key_bytes <= 1 || key_bytes == UINTMAX_MAX)) return false;
  ASSIGN_OR_RETURN(const std::unique_ptr<MappedFile> file, MappedFile::Open(path));
  ASSIGN_OR_RETURN(const NpyTable table, ParseNpy(file->bytes(), path));
  return table.rows > 0 && table.width > 0;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Vectors>> Vectors::Load(const std::string& source) {
  ASSIGN_OR_RETURN(const fs::path place, LocateVectors(source));
  std::error_code error;
  if (!fs::is_regular_file(place, error)) {
    ASSIGN_OR_RETURN(const bool has_table, HasTable(place));
    if (!has_table) return std::make_shared<const SharedVectors>();
  }
  const fs::path canonical = fs::canonical(place, error);
  if (error) return BadInput("cannot read ", source, ": ", error.message(), ". Check the path.");
  ASSIGN_OR_RETURN(MappedVectors mapped, MapCachedVectors(canonical));
  return std::make_shared<const SharedVectors>(source, std::move(mapped));
}

}  // namespace peertrain::trainer
