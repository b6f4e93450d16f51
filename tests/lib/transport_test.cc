#include "transport/transport.h"

#include <condition_variable>
#include <mutex>
#include <numeric>

#include "peertrain/v1/peer.pb.h"
#include "support/test.h"
#include "transport/frame.h"

namespace peertrain::test {
namespace {

Message GradientOf(const std::vector<float>& floats, int from = 1, int to = 0) {
  Gradient gradient{.batch = 9, .version = 4, .pieces = {{.chunk = 3, .rows = {1, 300}}}};
  gradient.payload.Append(floats.data(), static_cast<int64_t>(floats.size()));
  return {.job = 77, .epoch = 2, .from = from, .to = to, .body = std::move(gradient)};
}

std::vector<float> FloatsOf(const Message& message) {
  const Payload& payload = *PayloadOf(message);
  std::vector<float> floats(payload.bytes() / sizeof(float));
  const auto device = MakeCpuDevice();
  PayloadReader(payload, *device).Read(static_cast<int64_t>(floats.size()), floats.data());
  return floats;
}

std::string FrameOf(const std::vector<float>& floats) {
  return EncodeFrameHead(GradientOf(floats))
      .append(reinterpret_cast<const char*>(floats.data()), floats.size() * sizeof(float));
}

absl::StatusOr<Message> DecodeInTwoParts(std::string_view frame, size_t cut) {
  const auto bytes = std::as_bytes(std::span(frame));
  return DecodeFrame({.parts = {bytes.first(cut), bytes.subspan(cut)}});
}

TEST_CASE("A frame is what the .proto file says") {
  v1::Frame frame;
  REQUIRE(frame.ParseFromString(FrameOf({1, 2, 3})));
  CHECK(frame.header().job() == 77);
  CHECK(frame.header().gradient().pieces(0).rows(1) == 300);
  CHECK(frame.payload().size() == 12);
  CHECK(frame.SerializeAsString() == FrameOf({1, 2, 3}));
}

TEST_CASE("A frame decodes wherever the network cuts it, but not when it is cut short") {
  const std::vector<float> floats{1.5f, -2, 3};
  const std::string frame = FrameOf(floats);
  for (size_t cut = 0; cut < frame.size(); ++cut) {
    CAPTURE(cut);
    const Message message = Unwrap(DecodeInTwoParts(frame, cut));
    CHECK(message.from == 1);
    CHECK(message.epoch == 2);
    CHECK(std::get<Gradient>(message.body).batch == 9);
    CHECK(FloatsOf(message) == floats);

    // Cut just after its header it is a frame with no payload, which the protocol refuses.
    const auto truncated = DecodeInTwoParts(std::string_view(frame).substr(0, cut), cut / 2);
    CHECK((!truncated.ok() || FloatsOf(*truncated).empty()));
  }
  CHECK_FALSE(DecodeInTwoParts(frame + "x", 3).ok());
}

class Endpoint {
 public:
  void Connect(const Membership& membership, int rank) {
    const auto note = [this](auto& list, auto item) {
      const std::lock_guard lock(mutex_);
      list.push_back(std::move(item));
      changed_.notify_all();
    };
    transport->Connect(
        membership, rank,
        {.connected = [=, this](int peer) { note(connected, peer); },
         .received = [=, this](Message message) { note(received, std::move(message)); },
         .lost = [=, this](int peer, const absl::Status&) { note(lost, peer); }});
  }

  template <typename T>
  std::vector<T> Await(const std::vector<T>& list, size_t count) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, std::chrono::seconds(60), [&] { return list.size() >= count; });
    REQUIRE(list.size() == count);
    return list;
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;

 public:
  std::vector<int> connected, lost;
  std::vector<Message> received;
  std::unique_ptr<Transport> transport = Unwrap(MakeGrpcTransport());
};

TEST_CASE("gRPC carries messages between two workers") {
  std::vector<float> floats(2'000'000);  // over gRPC's default limit
  std::iota(floats.begin(), floats.end(), 0.0f);
  Endpoint first, second;
  const Membership membership{.job = 77,
                              .epoch = 2,
                              .members = {{.address = first.transport->address()},
                                          {.rank = 1, .address = second.transport->address()}}};
  first.Connect(membership, 0);

  SECTION("both ways, even when sent before the connection is up") {
    for (int i = 0; i < 3; ++i) first.transport->Send(GradientOf(floats, 0, 1));
    second.Connect(membership, 1);
    second.transport->Send(GradientOf(floats, 1, 0));
    for (const Message& message : second.Await(second.received, 3)) {
      CHECK((FloatsOf(message) == floats));
    }
    CHECK((FloatsOf(first.Await(first.received, 1)[0]) == floats));
  }
  SECTION("and reports a peer that is gone, with messages in flight") {
    second.Connect(membership, 1);
    first.Await(first.connected, 1);
    const bool dialer_leaves = GENERATE(true, false);
    Endpoint& leaving = dialer_leaves ? second : first;
    Endpoint& staying = dialer_leaves ? first : second;
    for (int i = 0; i < 4; ++i)
      leaving.transport->Send(GradientOf(floats, dialer_leaves, !dialer_leaves));
    leaving.transport.reset();
    CHECK(staying.Await(staying.lost, 1)[0] == dialer_leaves);
    staying.transport->Send(GradientOf(floats, !dialer_leaves, dialer_leaves));
  }
  SECTION("and hangs up on a worker of another job") {
    Membership other = membership;
    other.job = 78;
    Endpoint stranger;
    stranger.Connect(other, 1);
    stranger.Await(stranger.lost, 1);
    second.Connect(membership, 1);
    second.transport->Send(GradientOf(floats));
    first.Await(first.received, 1);
    first.Await(first.connected, 1);
    first.Await(first.lost, 0);
  }
}

}  // namespace
}  // namespace peertrain::test
