// What the fuzzers of the data formats share.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <optional>
#include <string_view>

#include "base/check.h"
#include "formats/data_file.h"
#include "formats/docbin_writer.h"
#include "formats/jsonl_writer.h"
#include "fuzz/seeds.h"
#include "support/doc_rules.h"
#include "support/sample_files.h"
#include "text/rules.h"

namespace peertrain::test {

using trainer::Format;

inline Docs SeedDocs() {
  std::mt19937 random(1);
  return SampleDocs(random, 2);
}

// A file must give sound documents that can be written, or else be refused by name.
inline void FuzzDataFile(std::string_view bytes, std::optional<Format> format) {
  using namespace trainer;
  static const std::string rules = SerializeRules(BuiltInRules("en"));
  static std::optional<Tokenizer> tokenizer;
  static int64_t runs = 0;
  // It remembers every word.
  if (runs++ % 4096 == 0) tokenizer = *Tokenizer::Create(rules, "rules");
  static const int descriptor = memfd_create("data", 0);
  PEERTRAIN_CHECK(ftruncate(descriptor, 0) == 0);
  PEERTRAIN_CHECK(pwrite(descriptor, bytes.data(), bytes.size(), 0) == bytes.size());
  const std::string path = absl::StrCat("/proc/self/fd/", descriptor);
  const auto is_refused = [&](const absl::Status& status) {
    PEERTRAIN_CHECK(status.ok() || (absl::IsInvalidArgument(status) &&
                                    std::string(status.message()).starts_with(path)));
    return !status.ok();
  };

  ReadFlaws flaws;
  const auto file =
      DataFile::Open({path, *tokenizer, {.text_only = bytes.size() % 8 == 7}, flaws}, format);
  if (is_refused(file.status())) return;
  const auto make_writer = bytes.size() % 8 == 0 ? MakeDocBinWriter : MakeJsonlWriter;
  const std::unique_ptr<DocWriter> writer = make_writer(*AtomicFile::Create("/dev/null"));
  while (true) {
    const auto doc = (*file)->Next();
    if (is_refused(doc.status())) return;
    if (!*doc) break;
    const std::string broken(BrokenRule(**doc));
    std::fputs(broken.c_str(), stderr);
    PEERTRAIN_CHECK(broken.empty() && writer->Add(**doc).ok());
  }
  PEERTRAIN_CHECK(writer->Finish().ok());
}

}  // namespace peertrain::test
