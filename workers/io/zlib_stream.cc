#include "io/zlib_stream.h"

#define ZLIB_CONST
#include <zlib.h>

#include "base/check.h"
#include "base/status.h"

namespace peertrain::trainer {
namespace {

bool StartsGzip(ByteStream& bytes) { return bytes.Peek(2).starts_with("\x1F\x8B"); }

class InflatedStream : public ByteStream {
 public:
  InflatedStream(std::unique_ptr<ByteStream> packed, std::string lead, bool gzip)
      : packed_(std::move(packed)), lead_(std::move(lead)), gzip_(gzip) {
    PEERTRAIN_CHECK(inflateInit2(&stream_, MAX_WBITS + (gzip ? 16 : 0)) == Z_OK);
  }
  InflatedStream(const InflatedStream&) = delete;
  InflatedStream& operator=(const InflatedStream&) = delete;
  ~InflatedStream() override { inflateEnd(&stream_); }

 private:
  absl::StatusOr<bool> Produce(std::string& out) override {
    // zlib copies the last 32 KiB of each call's output, so small blocks are slow.
    constexpr size_t kRoom = 4 * kBlockBytes;
    const std::string_view input = packed_->Peek(1).substr(0, kRoom);
    RETURN_IF_ERROR(packed_->status());
    const size_t before = out.size();
    const size_t room = read_ == 0 ? kBlockBytes : kRoom;
    out.resize(before + room);
    stream_.next_in = reinterpret_cast<const Bytef*>(input.data());
    stream_.avail_in = input.size();
    stream_.next_out = reinterpret_cast<Bytef*>(&out[before]);
    stream_.avail_out = room;
    const int result = inflate(&stream_, Z_NO_FLUSH);
    out.resize(out.size() - stream_.avail_out);
    packed_->Skip(input.size() - stream_.avail_in);
    read_ += input.size() - stream_.avail_in;
    written_ += out.size() - before;

    if (written_ > kFreelyUnpackedBytes && written_ / kMaxExpansion > read_) {
      return BadInput(lead_, ": it unpacks to over ", kMaxExpansion,
                      " times its size, as no real data does.");
    }
    if (result == Z_OK) return true;
    if (result == Z_STREAM_END) return StartNextMember();
    if (result == Z_BUF_ERROR) return Damaged(read_ == 0 ? "it is empty" : "it is truncated");
    return Damaged(read_ <= 2 ? "it has another format" : "it is damaged");
  }

  absl::StatusOr<bool> StartNextMember() {
    if (gzip_ && StartsGzip(*packed_)) return inflateReset(&stream_) == Z_OK;
    if (!packed_->Peek(1).empty()) {
      return Damaged("more follows its end, as when files are joined with cat");
    }
    RETURN_IF_ERROR(packed_->status());
    return false;
  }

  absl::Status Damaged(const char* how) const {
    return BadInput(lead_, ": ", how, ". Copy it again, or make it anew.");
  }

  const std::unique_ptr<ByteStream> packed_;
  const std::string lead_;
  const bool gzip_;
  z_stream stream_ = {};
  uint64_t read_ = 0;
  uint64_t written_ = 0;
};

}  // namespace

std::unique_ptr<ByteStream> Gunzip(std::unique_ptr<ByteStream> packed, const std::string& path) {
  if (!StartsGzip(*packed)) return packed;
  return std::make_unique<InflatedStream>(std::move(packed), path + " is not a readable gzip file",
                                          /*gzip=*/true);
}

std::unique_ptr<ByteStream> Inflate(std::unique_ptr<ByteStream> packed, std::string lead) {
  return std::make_unique<InflatedStream>(std::move(packed), std::move(lead), /*gzip=*/false);
}

struct ZlibWriter::State {
  z_stream stream = {};
};

ZlibWriter::ZlibWriter() : state_(std::make_unique<State>()) {
  PEERTRAIN_CHECK(deflateInit(&state_->stream, /*level=*/3) == Z_OK);
}

ZlibWriter::~ZlibWriter() { deflateEnd(&state_->stream); }

std::string ZlibWriter::Compress(std::string_view bytes, bool last) {
  constexpr size_t kRoom = 16 << 10;
  PEERTRAIN_CHECK(bytes.size() <= UINT32_MAX);
  z_stream& stream = state_->stream;
  stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
  std::string out;
  do {
    out.resize(out.size() + kRoom);
    stream.next_out = reinterpret_cast<Bytef*>(&out[out.size() - kRoom]);
    stream.avail_out = kRoom;
    PEERTRAIN_CHECK(deflate(&stream, last ? Z_FINISH : Z_NO_FLUSH) != Z_STREAM_ERROR);
  } while (stream.avail_out == 0);
  out.resize(out.size() - stream.avail_out);
  return out;
}

}  // namespace peertrain::trainer
