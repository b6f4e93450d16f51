#include "vectors/conversion.h"

#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>

#include "base/status.h"
#include "vectors/vector_file.h"
#include "vectors/vocab_folder.h"

namespace peertrain::trainer {
namespace {

absl::Status TargetError() {
  return absl::UnavailableError(std::generic_category().message(errno));
}

absl::Status Put(const File& file, const void* data, size_t size) {
  return file && std::fwrite(data, 1, size, file.get()) == size ? absl::OkStatus() : TargetError();
}

absl::Status Settle(const File& file) {
  const bool done = std::fflush(file.get()) == 0 && fsync(fileno(file.get())) == 0;
  return done ? absl::OkStatus() : TargetError();
}

// Writes the rows that `read` gives as an NPY file, and maps that.
absl::StatusOr<std::unique_ptr<MappedFile>> WriteTable(
    const ConversionTarget& target, const std::function<absl::Status(const RowSink&)>& read) {
  File file = target.create("vectors");
  std::string header = NpyHeader(0, 0);
  RETURN_IF_ERROR(Put(file, header.data(), header.size()));
  int64_t rows = 0;
  int width = 0;
  std::vector<float> pending;
  const auto drain = [&] {
    absl::Status status = Put(file, pending.data(), pending.size() * sizeof(float));
    pending.clear();
    return status;
  };
  RETURN_IF_ERROR(read([&](std::span<const float> row) {
    ++rows;
    width = static_cast<int>(row.size());
    RETURN_IF_ERROR(pending.size() < (1 << 18) ? absl::OkStatus() : drain());
    pending.insert(pending.end(), row.begin(), row.end());
    return absl::OkStatus();
  }));
  RETURN_IF_ERROR(drain());
  if (std::fseek(file.get(), 0, SEEK_SET) != 0) return TargetError();
  header = NpyHeader(rows, width);
  RETURN_IF_ERROR(Put(file, header.data(), header.size()));
  RETURN_IF_ERROR(Settle(file));
  return MappedFile::Map(std::move(file), "the converted vectors");
}

absl::Status CopyRows(const NpyTable& table, const RowSink& sink) {
  std::vector<float> numbers(table.width);
  for (int64_t row = 0; row < table.rows; ++row) {
    table.CopyRow(row, numbers);
    RETURN_IF_ERROR(sink(numbers));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<MappedVectors> ConvertVectors(const std::string& source,
                                             const ConversionTarget& target) {
  VectorCatalog catalog;
  IndexOrigin origin = {.source = source};
  std::unique_ptr<MappedFile> table_file;
  std::error_code ignored;
  if (std::filesystem::is_directory(source, ignored)) {
    ASSIGN_OR_RETURN(table_file, MappedFile::Open(source + "/vectors"));
    ASSIGN_OR_RETURN(const NpyTable table, ParseNpy(table_file->bytes(), source + "/vectors"));
    ASSIGN_OR_RETURN(catalog, ReadVocabFolder(source, table));
    if (!table.is_plain()) {
      const auto copy = [&](const RowSink& sink) { return CopyRows(table, sink); };
      ASSIGN_OR_RETURN(table_file, WriteTable(target, copy));
      origin.table_stamp = target.stamp_table();
    }
  } else {
    const auto read = [&](const RowSink& sink) { return ReadVectorFile(source, sink, catalog); };
    ASSIGN_OR_RETURN(table_file, WriteTable(target, read));
    origin.table_stamp = target.stamp_table();
  }
  ASSIGN_OR_RETURN(const NpyTable table, ParseNpy(table_file->bytes(), source));
  const std::string index = SerializeIndex(catalog, table, origin);
  File index_file = target.create("index");
  RETURN_IF_ERROR(Put(index_file, index.data(), index.size()));
  RETURN_IF_ERROR(Settle(index_file));
  return MapVectors(std::move(index_file),
                    [&](const IndexOrigin&) { return std::move(table_file); });
}

absl::StatusOr<MappedVectors> MapVectors(
    File index_file,
    const std::function<absl::StatusOr<std::unique_ptr<MappedFile>>(const IndexOrigin&)>&
        open_table) {
  const absl::Status damaged = absl::UnavailableError("the converted vectors are damaged");
  MappedVectors mapped;
  ASSIGN_OR_RETURN(mapped.index_file, MappedFile::Map(std::move(index_file), "the vectors' index"));
  std::optional<VectorIndex> index = VectorIndex::Parse(mapped.index_file->bytes());
  if (!index) return damaged;
  mapped.index = *std::move(index);
  ASSIGN_OR_RETURN(mapped.table_file, open_table(mapped.index.origin));
  const absl::StatusOr<NpyTable> table = ParseNpy(mapped.table_file->bytes(), "");
  if (!table.ok() || !table->is_plain() || table->rows != mapped.index.header.rows ||
      table->width != mapped.index.header.width) {
    return damaged;
  }
  mapped.table = *table;
  return mapped;
}

}  // namespace peertrain::trainer
