#include "transport/shared_lane.h"

#include <future>
#include <set>

#include "support/test.h"
#include "transport/mailbox.h"
#include "transport/transport.h"

namespace peertrain::test {
namespace {

constexpr std::chrono::seconds kAmple(60);

int64_t NumberOf(const MessageBody& body) { return std::get<Credit>(body).summed; }

struct LanePair {
  std::unique_ptr<SharedArena> arenas[2] = {SharedArena::Create(1 << 16, LaneControlBytes(2)),
                                            SharedArena::Create(1 << 16, LaneControlBytes(2))};
  std::unique_ptr<SharedLane> from =
      SharedLane::Open(*arenas[0], 0, ArenaReader::Open(arenas[1]->offer()), 1);
  std::unique_ptr<SharedLane> to =
      SharedLane::Open(*arenas[1], 1, ArenaReader::Open(arenas[0]->offer()), 0);

  bool Send(int64_t number) const { return from->Send({.parcels = {{Credit{number}}}}); }
  int64_t Receive() const { return NumberOf(Unwrap(to->Receive()).parcels.at(0).body); }
};

TEST_CASE("A lane refuses a frame when it is full, and takes more once it is read") {
  const LanePair lanes;
  for (int lap = 0; lap < 20; ++lap) {
    int sent = 0;
    while (lanes.Send(sent)) ++sent;
    REQUIRE(sent > 1);
    CHECK_FALSE(lanes.from->HasFrame());
    for (int number = 0; number < sent; ++number) REQUIRE(lanes.Receive() == number);
    CHECK_FALSE(lanes.to->HasFrame());
  }
}

TEST_CASE("A lane refuses a frame that its arena cannot hold, and an arena without rings") {
  const LanePair lanes;
  const std::vector<float> floats(1 << 14);
  Gradient gradient;
  gradient.payload.Append(floats.data(), std::ssize(floats));
  CHECK_FALSE(lanes.from->Send({.parcels = {{gradient}}}));
  CHECK_FALSE(lanes.to->HasFrame());

  const auto plain = SharedArena::Create(4096);
  CHECK(SharedLane::Open(*lanes.arenas[0], 0, ArenaReader::Open(plain->offer()), 1) == nullptr);
}

TEST_CASE("A watcher stops even if a sender died halfway through ringing its bell") {
  const auto arena = SharedArena::Create(1 << 16, LaneControlBytes(2));
  const std::atomic_ref bell(*reinterpret_cast<uint32_t*>(arena->control().data()));
  auto watcher = std::make_unique<LaneWatcher>(*arena, [] {});
  while (bell.load() == 0) std::this_thread::yield();
  // Lets it fall asleep. If it has not, the test passes without showing anything.
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  bell.store(0);
  const auto stopped = std::async(std::launch::async, [&] { watcher.reset(); });
  CHECK((stopped.wait_for(kAmple) == std::future_status::ready));
}

TEST_CASE("A frame that is put back is the next again") {
  Mailbox mailbox({}, nullptr);
  REQUIRE(mailbox.NextFrame());
  mailbox.Post(Credit{1}, Urgency::kNow);
  const Frame refused = mailbox.NextFrame().value();
  mailbox.Post(Credit{2}, Urgency::kMayWait);
  mailbox.PutBack(refused);
  const Frame again = mailbox.NextFrame().value();
  REQUIRE(again.parcels.size() == 1);
  CHECK(NumberOf(again.parcels[0].body) == 1);
  CHECK_FALSE(mailbox.NextFrame());
}

TEST_CASE("A burst that overflows the lane arrives once, after the receiver has stopped polling") {
  constexpr int kMessages = 1000;
  std::promise<void> connected, burst_sent, all_arrived;
  const std::future<void> may_receive = burst_sent.get_future();
  std::multiset<int64_t> numbers;
  const Access access{.credentials = Unwrap(MakeCredentials())};
  std::unique_ptr<Transport> receiver = Unwrap(MakeGrpcTransport(/*shared_memory=*/true, access));
  const std::unique_ptr<Transport> sender =
      Unwrap(MakeGrpcTransport(/*shared_memory=*/true, access));
  const Membership membership{
      .members = {{.address = receiver->address()}, {.rank = 1, .address = sender->address()}}};
  const auto ignore = [](const auto&...) {};
  const auto collect = [&](const std::vector<Message>& messages) {
    may_receive.wait_for(kAmple);
    for (const Message& message : messages) numbers.insert(NumberOf(message.body));
    if (numbers.size() == kMessages) all_arrived.set_value();
  };
  receiver->Connect(membership, 0, {.connected = ignore, .received = collect, .lost = ignore});
  sender->Connect(
      membership, 1,
      {.connected = [&](int) { connected.set_value(); }, .received = ignore, .lost = ignore});
  REQUIRE((connected.get_future().wait_for(kAmple) == std::future_status::ready));

  receiver->Poll();
  for (int i = 0; i < kMessages; ++i) sender->Send({{.body = Credit{i}}}, Urgency::kNow);
  burst_sent.set_value();
  REQUIRE((all_arrived.get_future().wait_for(kAmple) == std::future_status::ready));
  receiver.reset();
  CHECK(numbers.size() == kMessages);
  CHECK(std::set(numbers.begin(), numbers.end()).size() == kMessages);
}

}  // namespace
}  // namespace peertrain::test
