#include "io/zlib_stream.h"

#include <zlib.h>

#include "base/check.h"
#include "base/status.h"
#include "io/files.h"

namespace peertrain::trainer {

struct ZlibReader::State {
  std::string path;
  File file;
  z_stream stream = {};
  Bytef input[1 << 16];
  bool done = false;
};

ZlibReader::ZlibReader() : state_(std::make_unique<State>()) {
  PEERTRAIN_CHECK(inflateInit(&state_->stream) == Z_OK);
}

ZlibReader::~ZlibReader() { inflateEnd(&state_->stream); }

absl::StatusOr<std::unique_ptr<ZlibReader>> ZlibReader::Open(const std::string& path) {
  std::unique_ptr<ZlibReader> self(new ZlibReader);
  self->state_->path = path;
  ASSIGN_OR_RETURN(self->state_->file, OpenToRead(path));
  return self;
}

absl::Status ZlibReader::Read(size_t size, std::string& out) {
  z_stream& stream = state_->stream;
  std::FILE* file = state_->file.get();
  out.resize(out.size() + size);
  stream.next_out = reinterpret_cast<Bytef*>(out.data() + out.size() - size);
  stream.avail_out = size;
  while (stream.avail_out > 0 && !state_->done) {
    if (stream.avail_in == 0) {
      stream.next_in = state_->input;
      stream.avail_in = std::fread(state_->input, 1, sizeof(state_->input), file);
      if (std::ferror(file)) return ReadError(state_->path);
    }
    const int result = inflate(&stream, Z_NO_FLUSH);
    if (result == Z_BUF_ERROR) {
      return absl::DataLossError(stream.total_in == 0 ? "it is empty" : "it is truncated");
    }
    if (result != Z_OK && result != Z_STREAM_END) {
      return absl::DataLossError(stream.total_in <= 2 ? "it has another format" : "it is damaged");
    }
    state_->done = result == Z_STREAM_END;
    if (state_->done && (stream.avail_in > 0 || std::fgetc(file) != EOF)) {
      return absl::DataLossError("more follows its end, as when files are joined with cat");
    }
  }
  out.resize(out.size() - stream.avail_out);
  return absl::OkStatus();
}

bool ZlibReader::done() const { return state_->done; }

std::string ZlibCompress(std::string_view bytes) {
  uLongf size = compressBound(bytes.size());
  std::string out(size, '\0');
  const int result = compress2(reinterpret_cast<Bytef*>(out.data()), &size,
                               reinterpret_cast<const Bytef*>(bytes.data()), bytes.size(), 3);
  PEERTRAIN_CHECK(result == Z_OK);
  out.resize(size);
  return out;
}

}  // namespace peertrain::trainer
