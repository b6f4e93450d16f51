#include "transport/transport.h"

#include <numeric>
#include <tuple>

#include "lib/test_peer.h"
#include "peertrain/v1/peer.pb.h"
#include "support/test.h"
#include "transport/frame.h"
#include "transport/mailbox.h"

namespace peertrain::test {
namespace {

const std::vector<float> kFirst{1.5f, -2, 3};
const std::vector<float> kSecond{4, 5};

std::string ThreeMessageFrame() {
  std::string bytes =
      EncodeFrameHead({.job = 77,
                       .epoch = 2,
                       .sender = 1,
                       .parcels = {{GradientOf(kFirst)}, {Credit{8}}, {GradientOf(kSecond)}}});
  for (const auto* floats : {&kFirst, &kSecond}) {
    bytes.append(reinterpret_cast<const char*>(floats->data()), floats->size() * sizeof(float));
  }
  return bytes;
}

absl::StatusOr<Frame> DecodeInTwoParts(std::string_view frame, size_t cut) {
  const auto bytes = std::as_bytes(std::span(frame));
  return DecodeFrame({.parts = {bytes.first(cut), bytes.subspan(cut)}});
}

TEST_CASE("A frame is what the .proto file says") {
  v1::Frame frame;
  REQUIRE(frame.ParseFromString(ThreeMessageFrame()));
  CHECK(frame.header().job() == 77);
  CHECK(frame.header().messages(0).gradient().pieces(0).rows(1) == 300);
  CHECK(frame.header().messages(2).payload_bytes() == 8);
  CHECK(frame.payload().size() == 20);
  CHECK(frame.SerializeAsString() == ThreeMessageFrame());
}

TEST_CASE("A frame decodes wherever the network cuts it, but not when it is cut short") {
  const std::string bytes = ThreeMessageFrame();
  for (size_t cut = 0; cut < bytes.size(); ++cut) {
    CAPTURE(cut);
    const Frame frame = Unwrap(DecodeInTwoParts(bytes, cut));
    CHECK(frame.sender == 1);
    CHECK(frame.epoch == 2);
    REQUIRE(frame.parcels.size() == 3);
    CHECK(FloatsOf(frame.parcels[0].body) == kFirst);
    CHECK(std::get<Credit>(frame.parcels[1].body).summed == 8);
    CHECK(FloatsOf(frame.parcels[2].body) == kSecond);
    CHECK_FALSE(DecodeInTwoParts(std::string_view(bytes).substr(0, cut), cut / 2).ok());
  }
  CHECK_FALSE(DecodeInTwoParts(bytes + "x", 3).ok());
}

TEST_CASE("A number that no job reaches is refused before the protocol can add to it") {
  for (const int64_t summed : {int64_t{-1}, INT64_MAX}) {
    CHECK_FALSE(DecodeInTwoParts(EncodeFrameHead({.parcels = {{Credit{summed}}}}), 0).ok());
  }
}

template <typename Kind>
Kind AfterTheWire(const Kind& message) {
  const std::string bytes = EncodeFrameHead({.parcels = {{message}}});
  return std::get<Kind>(Unwrap(DecodeInTwoParts(bytes, 0)).parcels.at(0).body);
}

TEST_CASE("Every field of a message crosses the wire") {
  const Pull pull = AfterTheWire(Pull{Feed::kRead, 2, 3, 4, true, {{5, {6, 7}}}});
  CHECK((std::tuple(pull.feed, pull.serial, pull.version, pull.pause, pull.averages) ==
         std::tuple(Feed::kRead, 2, 3, 4, true)));
  CHECK(pull.pieces.at(0).chunk == 5);
  CHECK(pull.pieces.at(0).rows == std::vector<uint32_t>{6, 7});

  const Values values = AfterTheWire(Values{Feed::kRows, 2, 3, 4, 5});
  CHECK((std::tuple(values.feed, values.serial, values.version, values.first_piece,
                    values.pieces) == std::tuple(Feed::kRows, 2, 3, 4, 5)));

  const Seal seal = AfterTheWire(Seal{1, 2, 3, 4.5, 5.5, false, {0.5f, 1}, 7, 6});
  CHECK((std::tuple(seal.batch, seal.version, seal.pieces, seal.weight, seal.loss, seal.finite,
                    seal.batches, seal.skipped) == std::tuple(1, 2, 3, 4.5, 5.5, false, 7, 6)));
  CHECK(seal.clip == std::vector<float>{0.5f, 1});

  const Rest rest = AfterTheWire(Rest{1, int64_t{1} << 40});
  CHECK(rest.pause == 1);
  CHECK(rest.next_batch == int64_t{1} << 40);

  SquareSum squares;
  squares.bins[0] = 1;
  squares.bins[200] = uint64_t{1} << 60;
  const Norm norm = AfterTheWire(Norm{9, std::make_shared<SquareSum>(squares)});
  CHECK(norm.version == 9);
  CHECK((norm.squares->bins == squares.bins));
}

TEST_CASE("An arena opens only with its token, and lends only blocks in use") {
  const auto arena = SharedArena::Create(4096);
  REQUIRE(arena != nullptr);
  ArenaOffer wrong = arena->offer();
  ++wrong.token;
  CHECK(ArenaReader::Open(wrong) == nullptr);
  wrong.descriptor = 0;
  CHECK(ArenaReader::Open(wrong) == nullptr);

  const auto reader = ArenaReader::Open(arena->offer());
  REQUIRE(reader != nullptr);
  const uint64_t offset = arena->Store(GradientOf(kFirst).payload).value();
  CHECK_FALSE(reader->Borrow(offset, 4096).ok());
  CHECK_FALSE(reader->Borrow(offset + 1, 12).ok());
  CHECK_FALSE(reader->Borrow(8192, 12).ok());
  CHECK(FloatsOf(Values{.payload = Unwrap(reader->Borrow(offset, 12))}) == kFirst);
  CHECK_FALSE(reader->Borrow(offset, 12).ok());
}

TEST_CASE("A mailbox") {
  // Room for one gradient.
  const std::vector<float> floats(1000, 7);
  const auto arena = SharedArena::Create(6000), other_arena = SharedArena::Create(6000);
  const bool peer_shares = GENERATE(true, false);
  Mailbox mine({.sender = 0}, arena.get());
  Mailbox theirs({.sender = 1}, peer_shares ? other_arena.get() : nullptr);
  REQUIRE_OK(theirs.Unpack(mine.NextFrame().value()));
  REQUIRE_OK(mine.Unpack(theirs.NextFrame().value()));

  SECTION("holds messages that may wait until an urgent one, and then sends one frame") {
    mine.Post(GradientOf(floats), Urgency::kMayWait);
    CHECK_FALSE(mine.NextFrame());
    mine.Post(Credit{}, Urgency::kNow);
    CHECK(mine.NextFrame().value().parcels.size() == 2);
    CHECK_FALSE(mine.NextFrame());
  }
  SECTION("does not hold a frame's worth, so that sending overlaps backward") {
    const std::vector<float> large(70'000);
    mine.Post(GradientOf(large), Urgency::kMayWait);
    CHECK(mine.NextFrame());
  }
  SECTION("uses shared memory when the peer can read it and there is room") {
    std::vector<Message> held;
    const auto goes_shared = [&] {
      mine.Post(GradientOf(floats), Urgency::kNow);
      const Frame frame = mine.NextFrame().value();
      held.push_back(Unwrap(theirs.Unpack(frame)).at(0));
      CHECK((FloatsOf(held.back().body) == floats));
      return frame.parcels[0].shared_offset != 0;
    };
    CHECK(goes_shared() == peer_shares);
    CHECK_FALSE(goes_shared());
    held.clear();
    CHECK(goes_shared() == peer_shares);
  }
}

TEST_CASE("gRPC carries messages between two workers") {
  std::vector<float> floats(2'000'000);  // over gRPC's default limit
  std::iota(floats.begin(), floats.end(), 0.0f);
  const int way = GENERATE(0, 1, 2);
  const bool shared_memory = way == 1;
  const Access access = NewAccess(/*tls=*/way == 2);
  TestPeer first(access, shared_memory), second(access, shared_memory);
  const Membership membership{.job = 77,
                              .epoch = 2,
                              .members = {{.address = first.transport->address()},
                                          {.rank = 1, .address = second.transport->address()}}};
  first.Connect(membership, 0);

  SECTION("both ways, even when sent before the connection is up") {
    for (int i = 0; i < 3; ++i) first.Send(1, floats);
    second.Connect(membership, 1);
    second.Await(second.connected, 1);
    second.Send(0, floats);
    for (const Message& message : second.Await(second.received, 3)) {
      CHECK((FloatsOf(message.body) == floats));
    }
    CHECK((FloatsOf(first.Await(first.received, 1)[0].body) == floats));
  }
  SECTION("and reports a peer that is gone, with messages in flight") {
    second.Connect(membership, 1);
    second.Await(second.connected, 1);
    const bool dialer_leaves = GENERATE(true, false);
    TestPeer& leaving = dialer_leaves ? second : first;
    TestPeer& staying = dialer_leaves ? first : second;
    for (int i = 0; i < 4; ++i) leaving.Send(!dialer_leaves, floats);
    leaving.transport.reset();
    CHECK(staying.Await(staying.lost, 1)[0] == dialer_leaves);
    staying.Send(dialer_leaves, floats);
  }
  SECTION("and hangs up on a worker of another job or epoch") {
    Membership other = membership;
    if (GENERATE(true, false)) {
      ++other.job;
    } else {
      --other.epoch;
    }
    TestPeer stranger(access, shared_memory);
    stranger.Connect(other, 1);
    stranger.Await(stranger.lost, 1);
    second.Connect(membership, 1);
    second.Send(0, floats);
    first.Await(first.received, 1);
    first.Await(first.connected, 1);
    first.Await(first.lost, 0);
  }
}

}  // namespace
}  // namespace peertrain::test
