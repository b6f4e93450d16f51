// Decodes frames, and gives their messages to the Node and the Vault of rank 0 in a small job.

#include <algorithm>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/check.h"
#include "fuzz/seeds.h"
#include "fuzz/wire_mutator.h"
#include "protocol/node.h"
#include "protocol/vault.h"
#include "transport/frame.h"

namespace peertrain::test {
namespace {

constexpr Mode kModes[] = {Mode::kSync, Mode::kStale, Mode::kAsync};
constexpr Wire kWires[] = {Wire::kFp32, Wire::kBf16, Wire::kInt8};
// Each mode with each wire format, with and without iterators.
constexpr int kJobs = 18;
constexpr int kBatches = 5;
constexpr uint64_t kJobId = 5;
constexpr int kTable = 2;
constexpr uint64_t kSnapshot = 9;

JobLayout LayoutOf(int job, int rank) {
  const Mode mode = kModes[job % 3];
  const bool iterator = job >= kJobs / 2;
  return {.job = kJobId,
          .rank = rank,
          .workers = 2,
          .batches = iterator ? kUnlimitedBatches : kBatches,
          .quorum = iterator ? 2 : 3,
          .credit = 2,
          .max_nonfinite_run = 2,
          .iterator = iterator,
          .mode = mode,
          .staleness = mode == Mode::kSync ? 0 : 1,
          .wire = kWires[job / 3 % 3]};
}

UpdateRule RuleOf(int job) {
  const bool clips = kModes[job % 3] != Mode::kAsync && kWires[job / 3 % 3] == Wire::kBf16;
  const Optimizer adam = Adam({.learn_rate = 0.5});
  return UpdateRule(clips ? adam.WithMeanClip(1) : adam).WithAverages(0.5);
}

Model SmallModel() {
  Model model;
  model.Add({"dense", "W"}, {3, 5}, Constant(1));
  model.Add({"embed", "E"}, {6, 2}, Constant(2), {.row_transport = true});
  model.Add({"table", "E"}, {6, 2}, Constant(3), {.sparse = true});
  model.Add({"frozen", "W"}, {2}, Constant(4), {.frozen = true});
  return model;
}

// Reads every byte of the payloads, so that ASan sees any that must not be read.
std::string Encode(const Frame& frame) {
  std::string bytes = EncodeFrameHead(frame);
  for (const Parcel& parcel : frame.parcels) {
    const Payload* payload = PayloadOf(parcel.body);
    if (payload == nullptr) continue;
    for (const auto& part : payload->parts) {
      bytes.append(reinterpret_cast<const char*>(part.data()), part.size());
    }
  }
  return bytes;
}

// Each part is an allocation of its own, so that ASan sees a read past its end.
absl::StatusOr<Frame> DecodeInParts(std::string_view bytes, size_t part_size) {
  const auto storage = std::make_shared<std::vector<std::vector<char>>>();
  Payload payload{.storage = storage};
  for (size_t at = 0; at < bytes.size(); at += part_size) {
    const std::string_view part = bytes.substr(at, part_size);
    payload.parts.push_back(
        std::as_bytes(std::span(storage->emplace_back(part.begin(), part.end()))));
  }
  return DecodeFrame(std::move(payload));
}

class CheckedBlob final : public Blob {
 public:
  explicit CheckedBlob(int64_t floats) : floats_(floats) {}

  int64_t size() const override { return std::ssize(floats_); }
  absl::Status Read(int64_t offset, std::span<float> floats) const override {
    CheckRange(offset, std::ssize(floats));
    std::copy_n(floats_.begin() + offset, floats.size(), floats.begin());
    return absl::OkStatus();
  }
  absl::Status Write(int64_t offset, std::span<const float> floats) override {
    CheckRange(offset, std::ssize(floats));
    std::copy(floats.begin(), floats.end(), floats_.begin() + offset);
    return absl::OkStatus();
  }

 private:
  void CheckRange(int64_t offset, int64_t count) const {
    PEERTRAIN_CHECK(offset >= 0 && offset <= size() - count);
  }

  std::vector<float> floats_;
};

// Fetches some of its peer's part of a snapshot, computes its batches, pauses, and reads the table,
// as far as its peer's messages let it.
class Player {
 public:
  Player(int job, int rank)
      : node_(LayoutOf(job, rank),
              ShardPlan(model_.params(), 2, {.smallest = 4, .largest = 8, .sparse_per_owner = 1}),
              RuleOf(job), *device_) {
    PEERTRAIN_CHECK(node_.Initialize(model_.params(), 0).ok());
    vault_.Enter({.job = kJobId, .members = {{}, {}}}, rank);
    fetched_ = vault_.Fetch(kSnapshot, {{1 - rank, {1, 5}}, {1 - rank, {7, 1}}}, {0, 1});
    PrepareNext();
  }

  bool finished() const { return stage_ == Stage::kFinished && fetched_->due == 0; }

  // False if it refuses any of them. It goes on all the same, since that must do no harm.
  bool Receive(Frame frame) {
    bool accepted = true;
    for (Parcel& parcel : frame.parcels) {
      const bool for_vault = IsForVault(parcel.body);
      Message message{frame.job, frame.epoch, frame.sender, node_.layout().rank,
                      std::move(parcel.body)};
      accepted &=
          (for_vault ? vault_.Receive(std::move(message)) : node_.Receive(std::move(message))).ok();
    }
    return accepted;
  }

  // Returns the frames that it sends.
  std::vector<std::string> Play() {
    std::vector<std::string> frames;
    const auto send = [&](std::vector<Message> messages) {
      for (Message& message : messages) {
        frames.push_back(Encode(
            {.job = kJobId, .sender = message.from, .parcels = {{std::move(message.body)}}}));
      }
    };
    do {
      send(node_.TakeOutgoing());
    } while (node_.DeliverOwn() || Step());
    // Some requests for its part come before this, and some after.
    const Holding own{kSnapshot, node_.layout().rank};
    if (node_.owner().version() > 0 && vault_.Find(own) == nullptr) {
      vault_.Put(own, std::make_shared<CheckedBlob>(8));
    }
    send(vault_.TakeOutgoing());
    return frames;
  }

 private:
  enum class Stage { kBatches, kPause, kReading, kFinished };

  void PrepareNext() {
    if (node_.next_batch() < kBatches) return node_.Prepare(Task::kBatch, {{}, {1, 4}, {0, 5}, {}});
    stage_ = Stage::kPause;
    node_.Prepare(Task::kPause, {});
  }

  bool Step() {
    if (stage_ == Stage::kFinished || !node_.owner().halted().ok()) return false;
    if (stage_ == Stage::kReading) {
      if (node_.reader().AwaitedOwner()) return false;
      node_.reader().Finish();
      stage_ = Stage::kFinished;
      return true;
    }
    if (!node_.ready()) return false;
    node_.Pin();
    node_.Open();
    if (stage_ == Stage::kPause) {
      node_.StartReading(CoverOf(node_.plan(), kTable, 0, model_.params()[kTable].size()).pieces,
                         /*averages=*/false);
      stage_ = Stage::kReading;
      return true;
    }
    for (int tensor = 0; tensor <= kTable; ++tensor) node_.pusher().GradientOf(tensor)[2] = 1;
    node_.pusher().PushRemaining();
    device_->EndTask();
    node_.EndBatch({});
    PrepareNext();
    return true;
  }

  const Model model_ = SmallModel();
  const std::unique_ptr<Device> device_ = MakeCpuDevice();
  Node node_;
  Vault vault_{[](int64_t floats) { return std::make_shared<CheckedBlob>(floats); },
               /*slice_floats=*/4};
  std::shared_ptr<const Transfer> fetched_;
  Stage stage_ = Stage::kBatches;
};

// All that rank 1 says in an honest job.
std::string Seed(int job) {
  WireInput input{static_cast<uint8_t>(job), static_cast<uint8_t>(job * 7 + 3)};
  Player players[] = {{job, 0}, {job, 1}};
  for (int turn = 0; !players[0].finished() || !players[1].finished(); ++turn) {
    PEERTRAIN_CHECK(turn < 100);
    const int rank = turn % 2;
    for (const std::string& frame : players[rank].Play()) {
      PEERTRAIN_CHECK(players[1 - rank].Receive(DecodeInParts(frame, frame.size()).value()));
      if (rank == 1) input.frames.push_back(frame);
    }
  }
  return input.Bytes();
}

void Run(const WireInput& input) {
  Player player(input.job % kJobs, 0);
  player.Play();
  for (const std::string& bytes : input.frames) {
    const absl::StatusOr<Frame> whole = DecodeInParts(bytes, bytes.size());
    absl::StatusOr<Frame> cut = DecodeInParts(bytes, input.cut + 1);
    PEERTRAIN_CHECK(whole.ok() == cut.ok());
    if (!cut.ok()) continue;
    PEERTRAIN_CHECK(Encode(*whole) == Encode(*cut));
    player.Receive(*std::move(cut));
    player.Play();
  }
}

}  // namespace
}  // namespace peertrain::test

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  std::vector<std::string> seeds(peertrain::test::kJobs);
  for (int job = 0; job < seeds.size(); ++job) seeds[job] = peertrain::test::Seed(job);
  peertrain::test::WriteSeeds(*argc, *argv, seeds);
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  auto input = peertrain::test::WireInput::Parse({reinterpret_cast<const char*>(data), size});
  peertrain::test::WireMutator(seed).Mutate(input);
  return input.Bytes().copy(reinterpret_cast<char*>(data), max_size);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  peertrain::test::Run(
      peertrain::test::WireInput::Parse({reinterpret_cast<const char*>(data), size}));
  return 0;
}
