// Turns a source of vectors into files that can be mapped.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "io/mapped_file.h"
#include "vectors/vector_index.h"

namespace peertrain::trainer {

struct MappedVectors {
  std::unique_ptr<MappedFile> table_file;
  std::unique_ptr<MappedFile> index_file;
  // These point into the files. The table is plain.
  NpyTable table;
  VectorIndex index;
};

// Where a conversion's two files go.
struct ConversionTarget {
  // Opens "vectors" or "index" anew, to write and to read. Null on failure, with errno set.
  std::function<File(const char* name)> create;
  // Is called when "vectors" is complete, and gives its IndexOrigin::table_stamp.
  std::function<std::string()> stamp_table;
};

// `source` is a vocab folder with a table that is not empty, or a file. Writes no "vectors" where
// the source's own can be mapped. Unavailable if the target cannot be written.
absl::StatusOr<MappedVectors> ConvertVectors(const std::string& source,
                                             const ConversionTarget& target);

// Unavailable if the files are damaged, or do not belong together. `open_table` is given the
// index's origin.
absl::StatusOr<MappedVectors> MapVectors(
    File index_file,
    const std::function<absl::StatusOr<std::unique_ptr<MappedFile>>(const IndexOrigin&)>&
        open_table);

}  // namespace peertrain::trainer
