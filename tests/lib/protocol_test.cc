#include <algorithm>

#include "protocol/node.h"
#include "support/test.h"

namespace peertrain::test {
namespace {

Model ReferenceSizedModel() {
  Model model;
  model.Add({"embed", "E"}, {5000, 96}, Constant(0), {.row_transport = true});
  for (const char* layer : {"a", "b", "c"}) {
    model.Add({layer, "W"}, {288, 288}, Constant(0));
    model.Add({layer, "b"}, {288}, Constant(0));
  }
  return model;
}

TEST_CASE("Chunks cover each tensor once, and are dealt evenly by bytes") {
  const int workers = GENERATE(1, 2, 3, 8, 13);
  const Model model = ReferenceSizedModel();
  const ShardPlan plan(model.params(), workers);
  int64_t total = 0;
  for (const TensorLayout& tensor : plan.tensors()) {
    int64_t covered = 0;
    for (uint32_t id = tensor.first_chunk; id < tensor.end_chunk; ++id) {
      const Chunk& chunk = plan.chunks()[id];
      CHECK(chunk.start == covered);
      CHECK(chunk.size <= plan.limits().largest + tensor.cols);
      if (tensor.by_rows) CHECK(chunk.size % tensor.cols == 0);
      covered += chunk.size;
    }
    CHECK(covered == tensor.size());
    total += covered;
  }
  for (int rank = 0; rank < workers; ++rank) {
    CHECK(plan.shard(rank).values * workers == Approx(total).epsilon(0.02));
  }
}

// Two tensors of one value each, both 10. Rank 0, the node under test, owns the first.
class TwoWorkers {
 public:
  explicit TwoWorkers(Mode mode = Mode::kSync, int quorum = 2, int staleness = 0) {
    model_.Add({"mine", "w"}, {1}, Constant(10));
    model_.Add({"theirs", "w"}, {1}, Constant(10));
    const JobLayout layout{.job = 5,
                           .workers = 2,
                           .batches = 80,
                           .quorum = quorum,
                           .credit = 2,
                           .max_nonfinite_run = 9,
                           .mode = mode,
                           .staleness = staleness};
    node = std::make_unique<Node>(layout, ShardPlan(model_.params(), 2),
                                  UpdateRule(Sgd({.learn_rate = 0.5})), *device_);
    REQUIRE_OK(node->Initialize(model_.params(), 0));
    node->Prepare(Task::kBatch, {});
    REQUIRE_OK(FromPeer(Answer(1, 0, 10)));
    Begin();
  }

  void Begin() const {
    REQUIRE(node->ready());
    node->Pin();
    node->Open();
  }

  static Payload One(float value) {
    const auto storage = std::make_shared<float>(value);
    Payload payload{.storage = storage};
    payload.Append(storage.get(), 1);
    return payload;
  }
  static Values Answer(int64_t serial, int64_t version, float value) {
    return {.serial = serial, .version = version, .pieces = 1, .payload = One(value)};
  }
  static Gradient PeerGradient(float value) { return {1, 0, {{.chunk = 0}}, One(value)}; }
  static Seal PeerSeal() { return {.batch = 1, .pieces = 1, .weight = 1, .clip = {1, 1}}; }

  absl::Status FromPeer(MessageBody body) {
    return node->Receive({.job = 5, .from = 1, .body = std::move(body)});
  }
  void FinishOwnBatch(float gradient, double weight = 1) {
    *node->pusher().GradientOf(0) = gradient;
    node->pusher().PushRemaining();
    node->EndBatch({.weight = weight});
    node->TakeOutgoing();
    node->DeliverOwn();
  }
  float owned() const { return *node->ValuesOf(0); }

 private:
  Model model_;
  std::unique_ptr<Device> device_ = MakeCpuDevice();

 public:
  std::unique_ptr<Node> node;
};

TEST_CASE_METHOD(TwoWorkers, "An owner steps once it has every batch of the update") {
  FinishOwnBatch(2);
  Seal seal = PeerSeal();

  SECTION("along the mean, even when the seal overtakes its gradient") {
    REQUIRE_OK(FromPeer(seal));
    CHECK(node->owner().version() == 0);
    REQUIRE_OK(FromPeer(PeerGradient(6)));
    CHECK(owned() == 8);  // 10 - 0.5 * mean(2, 6)
  }
  SECTION("with the seal's weight and clip factor") {
    seal.weight = 3;
    seal.clip[0] = 0.5;
    REQUIRE_OK(FromPeer(PeerGradient(12)));
    REQUIRE_OK(FromPeer(seal));
    CHECK(owned() == 7.5);  // 10 - 0.5 * (2 + 3 * 6) / 4
  }
  SECTION("without a batch that was not finite") {
    seal.finite = false;
    REQUIRE_OK(FromPeer(PeerGradient(6)));
    REQUIRE_OK(FromPeer(seal));
    CHECK(owned() == 9);
    CHECK(node->owner().stats().gradients_nonfinite == 1);
  }
  SECTION("without the second copy of a gradient") {
    REQUIRE_OK(FromPeer(PeerGradient(6)));
    REQUIRE_OK(FromPeer(PeerGradient(100)));
    REQUIRE_OK(FromPeer(seal));
    CHECK(owned() == 8);
    CHECK(node->owner().duplicates() == 1);
  }
  CHECK(node->owner().version() == 1);
}

TEST_CASE_METHOD(TwoWorkers, "An update without weight raises only the version") {
  FinishOwnBatch(2, /*weight=*/0);
  REQUIRE_OK(FromPeer(Seal{.batch = 1, .weight = 0, .clip = {1, 1}}));
  CHECK(node->owner().version() == 1);
  CHECK(owned() == 10);
}

TEST_CASE_METHOD(TwoWorkers, "A pull is answered when its version exists") {
  FinishOwnBatch(2);
  REQUIRE_OK(FromPeer(Pull{.serial = 1, .version = 1, .pieces = {{.chunk = 0}}}));
  REQUIRE_OK(FromPeer(PeerGradient(6)));
  CHECK(node->TakeOutgoing().empty());
  REQUIRE_OK(FromPeer(PeerSeal()));
  const std::vector<Message> answers = node->TakeOutgoing();
  REQUIRE(answers.size() == 1);
  const auto& values = std::get<Values>(answers[0].body);
  CHECK(values.version == 1);
  // Not a copy.
  CHECK(static_cast<const void*>(values.payload.parts[0].data()) == node->ValuesOf(0));
}

TEST_CASE_METHOD(TwoWorkers, "A newer version waits in staging until the batch ends") {
  node->Prepare(Task::kBatch, {});
  REQUIRE_OK(FromPeer(Answer(2, 1, 7)));
  CHECK(*node->ValuesOf(1) == 10);
  FinishOwnBatch(2);
  CHECK_FALSE(node->ready());
  REQUIRE_OK(FromPeer(PeerGradient(6)));
  REQUIRE_OK(FromPeer(PeerSeal()));
  Begin();
  CHECK(*node->ValuesOf(1) == 7);
}

TEST_CASE("In stale, a worker waits only when it is that many versions ahead") {
  TwoWorkers job(Mode::kStale, 2, /*staleness=*/2);
  for (int ahead = 1; ahead <= 2; ++ahead) {
    job.node->Prepare(Task::kBatch, {});
    job.FinishOwnBatch(2);
    job.Begin();
  }
  job.node->Prepare(Task::kBatch, {});
  job.FinishOwnBatch(2);
  REQUIRE_FALSE(job.node->ready());
  CHECK(job.node->DescribeWait() == "batch 1 from rank 1");
}

TEST_CASE("In async, an owner drops exactly the batches that are too many versions back") {
  const int staleness = GENERATE(0, 1, 2);
  TwoWorkers job(Mode::kAsync, 1, staleness);
  // All were computed on version 0, and each one that is used makes a version.
  for (int64_t batch = 1; batch < 10; batch += 2) {
    REQUIRE_OK(job.FromPeer(Gradient{batch, 0, {{.chunk = 0}}, TwoWorkers::One(2)}));
    REQUIRE_OK(job.FromPeer(Seal{.batch = batch, .pieces = 1, .weight = 1, .clip = {1, 1}}));
  }
  CHECK(job.node->owner().stats().gradients_used == staleness + 1);
  CHECK(job.node->owner().stats().gradients_dropped == 4 - staleness);
  CHECK(job.owned() == 10);

  job.node->Prepare(Task::kBatch, {});
  job.FinishOwnBatch(100);
  job.Begin();
  CHECK(job.owned() == 9 - staleness);
}

TEST_CASE_METHOD(TwoWorkers, "A message that breaks the protocol is refused and changes nothing") {
  const auto refused = [](const absl::Status& status, const std::string& why) {
    CheckError(status, absl::StatusCode::kInternal, why);
  };
  refused(node->Receive({.job = 6, .from = 1, .body = PeerSeal()}), "job and epoch");
  refused(node->Receive({.job = 5, .epoch = 1, .from = 1, .body = PeerSeal()}), "job and epoch");
  refused(node->Receive({.job = 5, .from = 2, .body = PeerSeal()}), "not a peer");
  refused(FromPeer(Gradient{0, 0, {{.chunk = 0}}, One(1)}), "not the sender's");
  refused(FromPeer(Gradient{3, 1, {{.chunk = 0}}, One(1)}), "no credit");
  refused(FromPeer(Gradient{1, 0, {{.chunk = 1}}, One(1)}), "owns no chunk 1");
  refused(FromPeer(Gradient{1, 0, {{.chunk = 0, .rows = {0}}}, One(1)}), "rows of chunk 0");
  refused(FromPeer(Gradient{1, 0, {{.chunk = 0}}, {}}), "0 bytes instead of 4");
  refused(FromPeer(Gradient{1, 3, {{.chunk = 0}}, One(1)}), "must not be computed on version 3");
  refused(FromPeer(Seal{.batch = 1, .weight = 1}), "malformed");
  refused(FromPeer(Answer(2, 0, 1)), "not asked for");
  refused(FromPeer(Pull{.serial = 1, .pieces = {{.chunk = 9}}}), "owns no chunk 9");
  refused(FromPeer(Rest{.pause = 2, .next_batch = 1}), "out of turn");
  refused(FromPeer(Norm{0, std::make_shared<SquareSum>()}), "is not due");

  FinishOwnBatch(2);
  REQUIRE_OK(FromPeer(PeerGradient(6)));
  REQUIRE_OK(FromPeer(PeerSeal()));
  CHECK(owned() == 8);
  CHECK(*node->ValuesOf(1) == 10);
}

TEST_CASE_METHOD(TwoWorkers, "A peer cannot both rest before a batch and seal it") {
  const Rest rest{.pause = 1, .next_batch = 1};
  const bool rests_first = GENERATE(true, false);
  REQUIRE_OK(rests_first ? FromPeer(rest) : FromPeer(PeerSeal()));
  CheckError(rests_first ? FromPeer(PeerSeal()) : FromPeer(rest), absl::StatusCode::kInternal,
             "rest");
}

}  // namespace
}  // namespace peertrain::test
