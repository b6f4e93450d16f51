#include <utility>

#include "absl/strings/str_cat.h"
#include "transport/coordinator_link.h"

namespace peertrain {
namespace {

class SoloLink final : public CoordinatorLink {
 public:
  absl::StatusOr<Access> Reach(Duration) override { return Access(); }

  absl::StatusOr<Membership> Join(const Application& application, Duration) override {
    has_checkpoints_ = !application.checkpoint_folder.empty();
    return Membership{.job = 1, .epoch = 1, .members = {application.member}};
  }

  absl::StatusOr<std::vector<std::string>> Gather(const std::string& bytes, Duration) override {
    return std::vector<std::string>{bytes};
  }

  absl::Status Attempt(int64_t, Duration) override { return absl::OkStatus(); }
  void EndAttempt() override {}
  void Report(const Pulse&) override {}
  std::vector<std::string> TakeWarnings() override { return {}; }

  void Hold(const Held& held) override {
    Settlement settlement{.serial = held.serial,
                          .failure = std::string(held.status.message()),
                          .seconds = held.seconds,
                          .last = stopping_};
    if (held.status.ok()) {
      settlement.manifest = {.id = held.serial, .serial = held.serial, .bookmark = held.bookmark};
      position_ = held.bookmark.progress.position;
    } else if (stopping_) {
      Saved(held.status);
    }
    settlements_.push_back(std::move(settlement));
  }

  void Saved(const absl::Status& outcome) override {
    end_ = outcome.ok() ? StoppedWithCheckpoint(position_) : StoppedUnsaved(outcome.message());
  }

  void Depart() override {
    stopping_ = true;
    if (!has_checkpoints_) end_ = StoppedWithoutFolder();
  }

  absl::Status Listen() override { return end_; }
  std::vector<Settlement> TakeSettlements() override { return std::exchange(settlements_, {}); }
  bool hurried() const override { return stopping_; }
  // It has no peer to lose.
  void EndEpoch(const std::string& cause) override { end_ = absl::InternalError(cause); }
  void Leave(const absl::Status&) override {}
  void Abort(const absl::Status&) override {}

 private:
  bool has_checkpoints_ = false;
  bool stopping_ = false;
  int64_t position_ = 0;
  std::vector<Settlement> settlements_;
  absl::Status end_;
};

}  // namespace

std::unique_ptr<CoordinatorLink> MakeSoloCoordinatorLink() { return std::make_unique<SoloLink>(); }

}  // namespace peertrain
