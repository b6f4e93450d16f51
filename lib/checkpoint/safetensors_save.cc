#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <functional>
#include <random>
#include <system_error>
#include <utility>

#include "base/status.h"
#include "checkpoint/safetensors_header.h"
#include "peertrain/safetensors.h"

namespace peertrain {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kFetchedAtOnce = int64_t{1} << 20;

std::string LastError() { return std::generic_category().message(errno); }

// A file that takes its path only on Commit, and otherwise leaves nothing behind.
class Draft {
 public:
  Draft() = default;
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    if (file_ == nullptr) return;
    std::fclose(file_);
    std::remove(draft_path_.c_str());
  }

  // A link is followed, and a file that is replaced keeps its mode.
  absl::Status Create(const std::string& path) {
    if (path.empty()) return BadInput("cannot save to an empty path");
    std::error_code error;
    const fs::file_status old = fs::status(path, error);
    if (fs::exists(old) && !fs::is_regular_file(old)) {
      return BadInput("cannot save to ", path, ": it is not a regular file");
    }
    path_ = fs::weakly_canonical(fs::absolute(path, error), error);
    if (error) return BadInput("cannot create ", path, ": ", error.message());
    draft_path_ = path_.parent_path() / absl::StrCat(".peertrain-", std::random_device()(), ".tmp");
    file_ = std::fopen(draft_path_.c_str(), "wbxe");
    if (file_ == nullptr) return BadInput("cannot create ", path, ": ", LastError());
    if (fs::exists(old)) fs::permissions(draft_path_, old.permissions(), error);
    return absl::OkStatus();
  }

  absl::Status Append(std::span<const std::byte> bytes) {
    if (std::fwrite(bytes.data(), 1, bytes.size(), file_) != bytes.size()) return WriteError();
    return absl::OkStatus();
  }

  absl::Status Commit() {
    if (std::fflush(file_) != 0 || fsync(fileno(file_)) != 0 ||
        std::rename(draft_path_.c_str(), path_.c_str()) != 0) {
      return WriteError();
    }
    std::fclose(std::exchange(file_, nullptr));
    // Makes the new name last, where the file system can.
    const int folder = open(path_.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) {
      fsync(folder);
      close(folder);
    }
    return absl::OkStatus();
  }

 private:
  absl::Status WriteError() const {
    const std::string cause = LastError();
    return absl::DataLossError(absl::StrCat("cannot write ", path_.string(), ": ", cause));
  }

  fs::path path_;
  fs::path draft_path_;
  std::FILE* file_ = nullptr;
};

using ReadSlice = std::function<absl::Status(Param, int64_t offset, std::span<float> values)>;

absl::Status Save(const Model& model, const std::string& path, const ReadSlice& read) {
  ASSIGN_OR_RETURN(const std::string header, safetensors::EncodeHeader(model));
  Draft draft;
  RETURN_IF_ERROR(draft.Create(path));
  RETURN_IF_ERROR(draft.Append(std::as_bytes(std::span(header))));
  std::vector<float> slice;
  for (int index = 0; index < model.params().size(); ++index) {
    const int64_t size = model.params()[index].size();
    for (int64_t offset = 0; offset < size; offset += kFetchedAtOnce) {
      slice.resize(std::min(kFetchedAtOnce, size - offset));
      RETURN_IF_ERROR(read({index}, offset, slice));
      RETURN_IF_ERROR(draft.Append(std::as_bytes(std::span(slice))));
    }
  }
  return draft.Commit();
}

}  // namespace

absl::Status SaveSafetensors(Pause& pause, const std::string& path, Weights weights) {
  return Save(pause.model(), path, [&](Param param, int64_t offset, std::span<float> values) {
    return pause.Read(param, offset, values, weights);
  });
}

absl::Status SaveSafetensors(const Worker& worker, const std::string& path) {
  const std::vector<ParamSpec>& params = worker.model().params();
  for (int index = 0; index < params.size(); ++index) {
    if (params[index].options.sparse) {
      return absl::FailedPreconditionError(
          absl::StrCat(params[index].key.ToString(),
                       " is a sparse table, which stays with its owners: save it in a pause"));
    }
    if (worker.Pull({index}).size() != params[index].size()) {
      return absl::FailedPreconditionError(
          worker.done() ? "the job failed, so it has no final values to save"
                        : "the job has no final values yet: Finish it first, or save in a pause");
    }
  }
  return Save(worker.model(), path, [&](Param param, int64_t offset, std::span<float> values) {
    std::copy_n(worker.Pull(param).begin() + offset, values.size(), values.begin());
    return absl::OkStatus();
  });
}

}  // namespace peertrain
