#include "checkpoint/checkpoint_folder.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/staging_folder.h"
#include "base/status.h"
#include "checkpoint/checkpoint_file.h"

namespace peertrain {
namespace {

namespace fs = std::filesystem;

// Each checkpoint takes the highest number so far plus 1. Batches would not do: a job can go back.
using Sequence = std::vector<int64_t>;

constexpr std::string_view kPrefix = "peertrain-";
constexpr int64_t kMaxNumber = int64_t{1} << 60;

std::string NameOf(int64_t number) {
  return absl::StrFormat("%s%08d.ckpt", std::string(kPrefix), number);
}

// The newest first.
absl::StatusOr<Sequence> List(const fs::path& folder) {
  Sequence numbers;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    int64_t number = 0;
    if (name.starts_with(kPrefix) &&
        absl::SimpleAtoi(entry->path().stem().string().substr(kPrefix.size()), &number) &&
        number >= 0 && number <= kMaxNumber && name == NameOf(number)) {
      numbers.push_back(number);
    }
  }
  if (error && error != std::errc::no_such_file_or_directory) {
    return BadInput("cannot read the checkpoints in ", folder.string(), ": ", error.message());
  }
  std::sort(numbers.rbegin(), numbers.rend());
  return numbers;
}

absl::StatusOr<FoundCheckpoint> FindAmong(const fs::path& folder, const Sequence& numbers) {
  FoundCheckpoint found;
  for (const int64_t number : numbers) {
    const std::string path = folder / NameOf(number);
    absl::StatusOr<Checkpoint> checkpoint = checkpoint::ReadFile(path);
    if (checkpoint.ok()) {
      found.newest = *std::move(checkpoint);
      return found;
    }
    const std::string problem = absl::StrCat(path, ": ", checkpoint.status().message());
    if (absl::IsUnimplemented(checkpoint.status())) {
      return BadInput("cannot resume from ", problem, ". Use the version that wrote it.");
    }
    found.damaged.push_back(problem);
  }
  if (found.damaged.empty()) return found;
  return BadInput("every checkpoint is damaged. ", absl::StrJoin(found.damaged, "; "),
                  ". Put back a copy of one, or start the job anew.");
}

class FencedWriter final : public CheckpointWriter {
 public:
  FencedWriter(fs::path folder, std::unique_ptr<StagingFolder> staging)
      : folder_(std::move(folder)), staging_(std::move(staging)) {}

  absl::Status DeleteAll() override {
    ASSIGN_OR_RETURN(const Sequence numbers, List(folder_));
    // The oldest first, so that a kill cannot make an old one the newest.
    for (auto number = numbers.rbegin(); number != numbers.rend(); ++number) {
      const absl::Status deleted = staging_->Delete(folder_ / NameOf(*number));
      if (!deleted.ok()) return Failure("delete the checkpoints", deleted);
    }
    SyncFolder(folder_);
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> Write(const CheckpointHeader& header,
                                    const ReadFloats& read) override {
    ASSIGN_OR_RETURN(const Sequence earlier, List(folder_));
    const int64_t number = earlier.empty() ? 1 : earlier.front() + 1;
    const fs::path draft = staging_->path() / "draft";
    const fs::path path = folder_ / NameOf(number);
    absl::Status status = number <= kMaxNumber ? checkpoint::WriteFile(draft, header, read)
                                               : BadInput("no number follows ", earlier.front());
    if (status.ok() && std::rename(draft.c_str(), path.c_str()) != 0) {
      status = absl::DataLossError(std::generic_category().message(errno));
    }
    if (!status.ok()) {
      unlink(draft.c_str());
      return Failure("write a checkpoint", status);
    }
    SyncFolder(folder_);

    const auto kept = std::find_if(earlier.begin(), earlier.end(), [&](int64_t other) {
      return other == last_written_ || checkpoint::ReadFile(folder_ / NameOf(other)).ok();
    });
    last_written_ = number;
    for (auto other = earlier.begin(); other != earlier.end(); ++other) {
      // One that stays is tried again next time.
      if (other != kept) staging_->Delete(folder_ / NameOf(*other)).IgnoreError();
    }
    return path.string();
  }

 private:
  absl::Status Failure(const char* action, const absl::Status& cause) const {
    const std::string what = absl::StrCat("cannot ", action, " in ", folder_.string(), ": ");
    if (staging_->fenced_off()) {
      return absl::AbortedError(what + "another worker writes there now, or the folder is gone");
    }
    return {cause.code(), absl::StrCat(what, cause.message())};
  }

  fs::path folder_;
  std::unique_ptr<StagingFolder> staging_;
  // Known to be whole without reading it again.
  int64_t last_written_ = -1;
};

}  // namespace

bool HoldsCheckpoints(const std::string& folder) {
  const absl::StatusOr<Sequence> numbers = List(folder);
  return !numbers.ok() || !numbers->empty();
}

absl::StatusOr<FoundCheckpoint> FindCheckpoint(const std::string& folder) {
  ASSIGN_OR_RETURN(Sequence numbers, List(folder));
  while (true) {
    absl::StatusOr<FoundCheckpoint> found = FindAmong(folder, numbers);
    if (found.ok() && found->damaged.empty()) return found;
    // A writer may have deleted what was listed.
    ASSIGN_OR_RETURN(Sequence now, List(folder));
    if (now == numbers) return found;
    numbers = std::move(now);
  }
}

absl::StatusOr<std::unique_ptr<CheckpointWriter>> CheckpointWriter::Open(
    const std::string& folder) {
  std::error_code ignored;
  fs::create_directories(folder, ignored);
  absl::StatusOr<std::unique_ptr<StagingFolder>> staging = StagingFolder::Create(folder);
  const absl::Status status =
      staging.ok() ? (*staging)->FenceOffEarlierWriters() : staging.status();
  if (!status.ok()) {
    return absl::Status(status.code(), absl::StrCat("cannot write checkpoints in ", folder, ": ",
                                                    status.message()));
  }
  return std::make_unique<FencedWriter>(folder, *std::move(staging));
}

}  // namespace peertrain
