// The workers' link against a real coordinator, over loopback.

#include <chrono>
#include <future>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "coordinator/coordinator_server.h"
#include "peertrain/v1/coordinator.grpc.pb.h"
#include "support/test.h"
#include "transport/call_proof.h"
#include "transport/coordinator_link.h"
#include "transport/grpc_settings.h"

namespace peertrain::server {
namespace {

using absl::StatusCode;
using test::CheckBadInput;
using test::CheckError;
using test::Unwrap;

constexpr std::chrono::milliseconds kAmple = std::chrono::seconds(60);

struct Client {
  explicit Client(const std::string& address)
      : link(MakeGrpcCoordinatorLink({.coordinator = address})) {}

  std::future<absl::StatusOr<Membership>> Join(int rank, int workers) {
    return std::async(std::launch::async, [=, this] {
      const Member member{.rank = rank, .host = "here", .process = static_cast<uint64_t>(rank)};
      return link->Join({.member = member, .workers = workers}, kAmple);
    });
  }

  absl::Status AwaitNews() {
    const auto deadline = std::chrono::steady_clock::now() + kAmple;
    while (link->Listen().ok() && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return link->Listen();
  }

  std::unique_ptr<CoordinatorLink> link;
};

// Two workers that have joined.
struct Pair {
  Pair() {
    auto joining = second.Join(1, 2);
    membership = Unwrap(first.Join(0, 2).get());
    CHECK(Unwrap(joining.get()).job == membership.job);
  }

  std::unique_ptr<CoordinatorServer> server = Unwrap(CoordinatorServer::Start({.workers = 2}));
  Client first{server->address()};
  Client second{server->address()};
  Membership membership;
};

TEST_CASE("Workers join, gather any bytes, and leave without disturbing each other") {
  Pair pair;
  CHECK(pair.membership.job != 0);
  CHECK(pair.membership.members.at(1).host == "here");

  // Neither text nor within gRPC's default limit.
  const std::string large(5 << 20, '\xff');
  auto early = std::async(std::launch::async, [&] {
    const absl::Status gathered = pair.first.link->Gather("", kAmple).status();
    pair.first.link->Leave(gathered);
    pair.first.link.reset();
  });
  const bool whole =
      Unwrap(pair.second.link->Gather(large, kAmple)) == std::vector<std::string>{"", large};
  CHECK(whole);
  early.get();
  pair.second.link->Leave(absl::OkStatus());
  REQUIRE_OK(pair.server->Wait());
}

TEST_CASE("A worker hears of a failure or a loss without asking, and again when it asks") {
  Pair pair;
  bool can_go_on = true;
  std::string text;
  SECTION("a peer's error, which has arrived by the time Leave returns") {
    pair.first.link->Leave(absl::DataLossError("bad \xff byte"));
    REQUIRE(pair.server->standing().failure);
    can_go_on = false;
    text = "rank 0 failed: bad \xff byte";
  }
  SECTION("a peer that vanishes") {
    pair.first.link.reset();
    text = "rank 0 was lost";
  }
  SECTION("a coordinator that vanishes") {
    text = "lost the coordinator at " + pair.server->address();
    pair.server.reset();
  }
  CheckError(pair.second.AwaitNews(), StatusCode::kAborted, text);
  CheckError(pair.second.link->Gather("", kAmple), StatusCode::kAborted, text);
  CHECK(IsRollback(pair.second.link->Listen()) == can_go_on);
}

TEST_CASE("A gather that times out names the late rank, which is told too") {
  Pair pair;
  CheckError(pair.first.link->Gather("", std::chrono::milliseconds(1)),
             StatusCode::kDeadlineExceeded, "rank 1");
  CheckError(pair.second.AwaitNews(), StatusCode::kAborted, "rank 1");
}

TEST_CASE("A join waits for a coordinator that is not listening yet, but not for ever") {
  const std::string address = Unwrap(CoordinatorServer::Start({}))->address();
  CheckError(Client(address).link->Join({}, std::chrono::milliseconds(50)),
             StatusCode::kUnavailable, address + " could not be reached");

  Client client(address);
  auto joining = client.Join(0, 1);
  CHECK(joining.wait_for(std::chrono::milliseconds(50)) == std::future_status::timeout);
  const auto server = Unwrap(CoordinatorServer::Start({.address = address}));
  REQUIRE_OK(joining.get());
}

TEST_CASE("Another protocol version is refused, without harm to the job") {
  const auto server = Unwrap(CoordinatorServer::Start({}));
  const Access access = Unwrap(AccessFor({.coordinator = server->address()}));
  const auto stub = v1::Coordinator::NewStub(OpenChannel(server->address(), access));
  grpc::ClientContext context;
  const CallProof proof(access, server->address(), context);
  const auto call = stub->Attend(&context);
  v1::WorkerMessage join;
  join.set_protocol_version(99);
  join.mutable_join()->set_workers(1);
  v1::CoordinatorMessage reply;
  REQUIRE(call->Write(join));
  REQUIRE(call->Read(&reply));
  CHECK(reply.dismissal().message().find("version 99") != std::string::npos);
  CHECK(call->Finish().ok());

  REQUIRE_OK(Client(server->address()).Join(0, 1).get());
}

TEST_CASE("The coordinator listens only on a free port of one address") {
  CheckBadInput(CoordinatorServer::Start({.workers = 0}), "workers, not 0");
  CheckBadInput(CoordinatorServer::Start({.address = "127.0.0.1"}), "write host:port");
  const auto server = Unwrap(CoordinatorServer::Start({}));
  CheckBadInput(CoordinatorServer::Start({.address = server->address()}), "choose another port");
}

TEST_CASE("A job of one worker needs no coordinator") {
  const auto link = MakeSoloCoordinatorLink();
  CHECK(Unwrap(link->Join({.member = {.host = "here"}}, kAmple)).members.at(0).host == "here");
  CHECK(Unwrap(link->Gather("mine", kAmple)) == std::vector<std::string>{"mine"});
}

}  // namespace
}  // namespace peertrain::server
