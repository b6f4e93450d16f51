#include "vectors/vector_stream.h"

#include <iconv.h>
#include <zlib.h>

#include <cerrno>

#include "base/status.h"
#include "io/files.h"

namespace peertrain::trainer {
namespace {

constexpr size_t kStreamBlock = 1 << 16;
// Real vectors unpack to at most four times their size.
constexpr int64_t kMaxExpansion = 200;
constexpr int64_t kAnyExpansionBytes = 64 << 20;

}  // namespace

struct VectorStream::Source {
  ~Source() {
    if (file != nullptr) gzclose(file);
    if (utf16 != nullptr) iconv_close(utf16);
  }

  absl::Status Unpack(std::string& out) {
    out.resize(out.size() + kStreamBlock);
    const int size = gzread(file, out.data() + out.size() - kStreamBlock, kStreamBlock);
    int error = Z_OK;
    gzerror(file, &error);
    if (error == Z_ERRNO) return ReadError(path);
    if (error != Z_OK) {
      return BadInput(path, " is a gzip file that is ",
                      error == Z_BUF_ERROR ? "cut short" : "damaged", ". Download it again.");
    }
    out.resize(out.size() - kStreamBlock + size);
    done = size < kStreamBlock;
    if (gztell(file) > kAnyExpansionBytes && gztell(file) > kMaxExpansion * gzoffset(file)) {
      return BadInput(path, " unpacks to over ", kMaxExpansion, " times its size, as vectors do ",
                      "not. If it is the right file, unpack it first.");
    }
    return absl::OkStatus();
  }

  // Leaves a character that is not yet whole in `undecoded`.
  absl::Status Decode(std::string& out) {
    char* from = undecoded.data();
    size_t left = undecoded.size();
    size_t room = 2 * left;
    out.resize(out.size() + room);
    char* to = out.data() + out.size() - room;
    const bool failed = iconv(utf16, &from, &left, &to, &room) == static_cast<size_t>(-1);
    if (failed && (errno != EINVAL || done)) {
      return BadInput(path, " begins as UTF-16, but is not at byte ", gztell(file) - left,
                      ". Save it as UTF-8.");
    }
    out.resize(out.size() - room);
    undecoded.erase(0, undecoded.size() - left);
    return absl::OkStatus();
  }

  std::string path;
  gzFile file = nullptr;
  iconv_t utf16 = nullptr;
  std::string undecoded;
  bool done = false;
};

VectorStream::VectorStream() : source_(std::make_unique<Source>()) {}
VectorStream::~VectorStream() = default;

absl::StatusOr<std::unique_ptr<VectorStream>> VectorStream::Open(const std::string& path) {
  std::unique_ptr<VectorStream> self(new VectorStream);
  Source& source = *self->source_;
  source.path = path;
  source.file = gzopen(path.c_str(), "rbe");
  if (source.file == nullptr) return ReadError(path);
  RETURN_IF_ERROR(source.Unpack(self->buffer_));
  if (self->buffer_.starts_with("\xEF\xBB\xBF")) self->Skip(3);
  if (self->buffer_.starts_with("\xFF\xFE") || self->buffer_.starts_with("\xFE\xFF")) {
    const iconv_t utf16 = iconv_open("UTF-8", "UTF-16");
    if (reinterpret_cast<intptr_t>(utf16) == -1) return BadInput(path, " is UTF-16. Use UTF-8.");
    source.utf16 = utf16;
    source.undecoded.swap(self->buffer_);
    RETURN_IF_ERROR(source.Decode(self->buffer_));
  }
  return self;
}

absl::StatusOr<std::string_view> VectorStream::Peek(size_t size) {
  while (buffer_.size() - start_ < size && !source_->done) {
    buffer_.erase(0, start_);
    start_ = 0;
    if (source_->utf16 == nullptr) {
      RETURN_IF_ERROR(source_->Unpack(buffer_));
    } else {
      RETURN_IF_ERROR(source_->Unpack(source_->undecoded));
      RETURN_IF_ERROR(source_->Decode(buffer_));
    }
  }
  return std::string_view(buffer_).substr(start_);
}

}  // namespace peertrain::trainer
