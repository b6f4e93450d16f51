#pragma once

#include "formats/doc_writer.h"
#include "io/files.h"

namespace peertrain::trainer {

// A line for each document, with the keys of spaCy's Doc.to_json.
std::unique_ptr<DocWriter> MakeJsonlWriter(std::unique_ptr<AtomicFile> file);

}  // namespace peertrain::trainer
