// Compressed streams: gzip files, and the zlib streams that .spacy files are.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "io/byte_stream.h"

namespace peertrain::trainer {

// Real data shrinks to a tenth or a fiftieth, and deflate can reach a thousandth.
inline constexpr size_t kMaxExpansion = 500;
inline constexpr size_t kFreelyUnpackedBytes = 64 << 20;

// The content of `packed` if that is gzip, of one member or several; else `packed` itself.
std::unique_ptr<ByteStream> Gunzip(std::unique_ptr<ByteStream> packed, const std::string& path);

// The content of one zlib stream. `lead` begins the message of a failure, before a colon.
std::unique_ptr<ByteStream> Inflate(std::unique_ptr<ByteStream> packed, std::string lead);

// Makes one zlib stream, a part at a time.
class ZlibWriter {
 public:
  ZlibWriter();
  ZlibWriter(const ZlibWriter&) = delete;
  ZlibWriter& operator=(const ZlibWriter&) = delete;
  ~ZlibWriter();

  // The next compressed bytes, which lag behind the input until it is the `last`.
  std::string Compress(std::string_view bytes, bool last);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

inline std::string ZlibCompress(std::string_view bytes) {
  return ZlibWriter().Compress(bytes, /*last=*/true);
}

}  // namespace peertrain::trainer
