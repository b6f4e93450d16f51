#pragma once

#include "formats/doc_writer.h"
#include "io/files.h"

namespace peertrain::trainer {

// The format states its sizes first, so the documents wait in memory, at about 8 bytes a token.
std::unique_ptr<DocWriter> MakeDocBinWriter(std::unique_ptr<AtomicFile> file);

}  // namespace peertrain::trainer
