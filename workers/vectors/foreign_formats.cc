#include "vectors/foreign_formats.h"

#include "base/status.h"
#include "vectors/npy.h"

namespace peertrain::trainer {
namespace {

struct ForeignFormat {
  size_t offset;
  std::string_view magic;
  const char* name;
  const char* advice;
};

constexpr char kUnpack[] = "Unpack it, and name what was in it.";
constexpr char kExport[] = "In gensim, write it with save_word2vec_format.";
constexpr char kFetch[] = "Download the vectors themselves.";

constexpr ForeignFormat kForeignFormats[] = {
    {0, "PK\x03\x04", "a zip archive", kUnpack},
    {257, {"ustar\0", 6}, "a tar archive", kUnpack},
    {257, {"ustar  \0", 8}, "a tar archive", kUnpack},
    {4, "1AY&SY", "compressed with bzip2", kUnpack},
    {0, "\3757zXZ", "compressed with xz", kUnpack},
    {0, "\x28\xB5\x2F\xFD", "compressed with zstd", kUnpack},
    {0, "\xBA\x16\x4F\x2F", "a model of fastText or floret",
     "Name the .vec file that goes with it."},
    {0, "\x80\x02", "a Python pickle", kExport},
    {0, "\x80\x03", "a Python pickle", kExport},
    {0, "\x80\x04", "a Python pickle", kExport},
    {0, "\x80\x05", "a Python pickle", kExport},
    {0, kNpyMagic, "a NumPy array, which has no words", kExport},
    {0, "version https://git-lfs", "a pointer of Git LFS", "Run `git lfs pull`."},
    {0, "<!DOCTYPE html", "a web page", kFetch},
    {0, "<!doctype html", "a web page", kFetch}};

}  // namespace

absl::Status RefuseForeignFormat(const std::string& path, std::string_view start) {
  for (const ForeignFormat& format : kForeignFormats) {
    if (start.size() > format.offset && start.substr(format.offset).starts_with(format.magic)) {
      return BadInput(path, " is ", format.name, ". ", format.advice);
    }
  }
  return absl::OkStatus();
}

}  // namespace peertrain::trainer
