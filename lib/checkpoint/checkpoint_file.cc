#include "checkpoint/checkpoint_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstddef>
#include <system_error>
#include <utility>

#include "base/status.h"
#include "checkpoint/checkpoint_header.h"

namespace peertrain::checkpoint {
namespace {

using Bytes = std::span<const std::byte>;

constexpr std::array<char, 8> kMagic = {'P', 'E', 'E', 'R', 'C', 'K', 'P', 'T'};
constexpr uint32_t kFormat = 1;
constexpr int64_t kSliceBytes = 1 << 20;
// The states, and ample room for facts.
constexpr int64_t kMaxHeaderBytes = (kMaxWorkers + 256) * Recovery::kMaxStateBytes;

// The same in every format. Its own checksum tells a later format from a damaged number.
struct Signature {
  std::array<char, 8> magic = kMagic;
  uint32_t format = kFormat;
  uint32_t checksum = 0;
};

struct Sizes {
  int64_t header_bytes = 0;
  int64_t floats = 0;
};

// All but the header and the floats.
constexpr int64_t kFrameBytes = sizeof(Signature) + sizeof(Sizes) + 2 * sizeof(uint32_t);

template <typename T>
Bytes BytesOf(const T& value) {
  return std::as_bytes(std::span(&value, 1));
}

uint32_t Crc(Bytes bytes, uint32_t so_far = 0) {
  return crc32_z(so_far, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

uint32_t ChecksumOf(const Signature& signature) {
  return Crc(BytesOf(signature).first(offsetof(Signature, checksum)));
}

template <typename... Parts>
absl::Status Damage(const Parts&... parts) {
  return absl::DataLossError(absl::StrCat(parts...));
}

std::string LastError() { return std::generic_category().message(errno); }

class File {
 public:
  File(const std::string& path, int flags)
      : descriptor_(open(path.c_str(), flags | O_CLOEXEC, 0666)) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  int descriptor() const { return descriptor_; }

  template <typename T>
  absl::Status ReadAt(int64_t at, std::span<T> values) const {
    for (std::span<std::byte> rest = std::as_writable_bytes(values); !rest.empty();) {
      const ssize_t size = pread(descriptor_, rest.data(), rest.size(), at);
      if (size < 0 && errno == EINTR) continue;
      if (size < 0) return Damage("it cannot be read: ", LastError());
      if (size == 0) return Damage("it is cut short");
      rest = rest.subspan(size);
      at += size;
    }
    return absl::OkStatus();
  }

  // Whether these bytes are followed by their checksum.
  absl::Status Verify(int64_t at, int64_t size, const char* what) const {
    std::vector<std::byte> slice;
    uint32_t computed = 0;
    for (const int64_t end = at + size; at < end; at += std::ssize(slice)) {
      slice.resize(std::min(kSliceBytes, end - at));
      RETURN_IF_ERROR(ReadAt(at, std::span(slice)));
      computed = Crc(slice, computed);
    }
    uint32_t stored = 0;
    RETURN_IF_ERROR(ReadAt(at, std::span(&stored, 1)));
    return stored == computed ? absl::OkStatus()
                              : Damage("the checksum of its ", what, " is wrong");
  }

  absl::Status Append(Bytes bytes) const {
    while (!bytes.empty()) {
      const ssize_t size = write(descriptor_, bytes.data(), bytes.size());
      if (size < 0 && errno == EINTR) continue;
      if (size < 0) return Damage(LastError());
      bytes = bytes.subspan(size);
    }
    return absl::OkStatus();
  }

 private:
  int descriptor_;
};

class FileFloats final : public Blob {
 public:
  FileFloats(std::unique_ptr<File> file, std::string path, int64_t begin, int64_t size)
      : file_(std::move(file)), path_(std::move(path)), begin_(begin), size_(size) {}

  int64_t size() const override { return size_; }

  absl::Status Read(int64_t offset, std::span<float> floats) const override {
    const absl::Status status = file_->ReadAt(begin_ + offset * int64_t{sizeof(float)}, floats);
    return status.ok() ? status : Damage(path_, ": ", status.message());
  }

  absl::Status Write(int64_t, std::span<const float>) override {
    return absl::FailedPreconditionError(absl::StrCat(path_, " is open only for reading"));
  }

 private:
  std::unique_ptr<File> file_;
  std::string path_;
  int64_t begin_;
  int64_t size_;
};

absl::Status CheckSignature(const File& file) {
  Signature signature;
  RETURN_IF_ERROR(file.ReadAt(0, std::span(&signature, 1)));
  if (signature.magic != kMagic) return Damage("it does not begin as a checkpoint does");
  if (signature.checksum != ChecksumOf(signature) || signature.format == 0) {
    return Damage("the number of its format is damaged");
  }
  if (signature.format == kFormat) return absl::OkStatus();
  return absl::UnimplementedError(absl::StrCat("it is of format ", signature.format,
                                               ", but this version of peertrain reads only format ",
                                               kFormat));
}

absl::StatusOr<Sizes> ReadSizes(const File& file, int64_t file_bytes) {
  Sizes sizes;
  RETURN_IF_ERROR(file.ReadAt(sizeof(Signature), std::span(&sizes, 1)));
  if (sizes.header_bytes < 0 || sizes.header_bytes > kMaxHeaderBytes || sizes.floats < 0 ||
      sizes.floats > kUnlimitedBatches) {
    return Damage("its sizes are impossible");
  }
  const int64_t expected = kFrameBytes + sizes.header_bytes + sizes.floats * int64_t{sizeof(float)};
  if (file_bytes == expected) return sizes;
  return Damage("it is ", file_bytes < expected ? "cut short" : "too long", ": it has ", file_bytes,
                " bytes, not ", expected);
}

}  // namespace

absl::StatusOr<Checkpoint> ReadFile(const std::string& path) {
  // Without O_NONBLOCK, a pipe would wait for its writer before it could be refused.
  auto file = std::make_unique<File>(path, O_RDONLY | O_NONBLOCK);
  struct stat opened = {};
  if (file->descriptor() < 0 || fstat(file->descriptor(), &opened) != 0) {
    if (errno == ENOENT) return absl::NotFoundError("it is gone");
    return Damage("it cannot be read: ", LastError());
  }
  if (!S_ISREG(opened.st_mode)) return Damage("it is not a regular file");
  RETURN_IF_ERROR(CheckSignature(*file));
  ASSIGN_OR_RETURN(const Sizes sizes, ReadSizes(*file, opened.st_size));

  const int64_t header_begin = sizeof(Signature) + sizeof(Sizes);
  RETURN_IF_ERROR(file->Verify(sizeof(Signature), sizeof(Sizes) + sizes.header_bytes, "header"));
  std::string bytes(sizes.header_bytes, '\0');
  RETURN_IF_ERROR(file->ReadAt(header_begin, std::span(bytes)));
  absl::StatusOr<CheckpointHeader> header = ParseHeader(bytes);
  if (!header.ok()) return Damage(header.status().message());
  header->floats = sizes.floats;

  const int64_t floats_begin = header_begin + sizes.header_bytes + int64_t{sizeof(uint32_t)};
  RETURN_IF_ERROR(file->Verify(floats_begin, sizes.floats * int64_t{sizeof(float)}, "floats"));
  Checkpoint checkpoint{.path = path, .header = *std::move(header)};
  checkpoint.floats =
      std::make_shared<FileFloats>(std::move(file), path, floats_begin, sizes.floats);
  return checkpoint;
}

absl::Status WriteFile(const std::string& path, const CheckpointHeader& header,
                       const CheckpointWriter::ReadFloats& read) {
  RETURN_IF_ERROR(CheckHeader(header));
  const std::string encoded = EncodeHeader(header);
  const Sizes sizes{.header_bytes = std::ssize(encoded), .floats = header.floats};
  if (sizes.header_bytes > kMaxHeaderBytes) return BadInput("its facts and states are too large");
  Signature signature;
  signature.checksum = ChecksumOf(signature);
  const Bytes header_bytes = std::as_bytes(std::span(encoded));
  const uint32_t header_checksum = Crc(header_bytes, Crc(BytesOf(sizes)));

  const File file(path, O_WRONLY | O_CREAT | O_TRUNC);
  if (file.descriptor() < 0) return Damage(LastError());
  for (const Bytes part :
       {BytesOf(signature), BytesOf(sizes), header_bytes, BytesOf(header_checksum)}) {
    RETURN_IF_ERROR(file.Append(part));
  }
  std::vector<float> slice;
  uint32_t checksum = 0;
  for (int64_t offset = 0; offset < header.floats; offset += std::ssize(slice)) {
    slice.resize(std::min<int64_t>(kSliceBytes / sizeof(float), header.floats - offset));
    RETURN_IF_ERROR(read(offset, slice));
    const Bytes bytes = std::as_bytes(std::span(slice));
    checksum = Crc(bytes, checksum);
    RETURN_IF_ERROR(file.Append(bytes));
  }
  RETURN_IF_ERROR(file.Append(BytesOf(checksum)));
  return fsync(file.descriptor()) == 0 ? absl::OkStatus() : Damage(LastError());
}

}  // namespace peertrain::checkpoint
