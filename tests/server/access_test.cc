// Who can talk to a real coordinator, over loopback.

#include <filesystem>
#include <future>
#include <thread>

#include "coordinator/coordinator_server.h"
#include "coordinator/listen_address.h"
#include "peertrain/v1/coordinator.pb.h"
#include "support/raw_call.h"
#include "support/scratch_dir.h"
#include "transport/coordinator_link.h"

namespace peertrain::server {
namespace {

using test::RawCall;
using test::Unwrap;

constexpr char kAttend[] = "/peertrain.v1.Coordinator/Attend";

v1::WorkerMessage Blank(uint64_t job = 0, uint32_t epoch = 0) {
  v1::WorkerMessage message;
  message.set_protocol_version(v1::PROTOCOL_VERSION);
  message.set_job(job);
  message.set_epoch(epoch);
  return message;
}

// It would be the only founder of a job of one worker.
v1::WorkerMessage JoinAs(uint64_t process) {
  v1::WorkerMessage message = Blank();
  message.mutable_join()->set_workers(1);
  message.mutable_join()->mutable_member()->set_process(process);
  return message;
}

// One of each kind that the .proto file has, now or later.
std::vector<v1::WorkerMessage> EveryMessage(uint64_t job, uint32_t epoch) {
  std::vector<v1::WorkerMessage> messages;
  const auto* body = v1::WorkerMessage::descriptor()->FindOneofByName("body");
  for (int kind = 0; kind < body->field_count(); ++kind) {
    v1::WorkerMessage& message = messages.emplace_back(Blank(job, epoch));
    v1::WorkerMessage::GetReflection()->MutableMessage(&message, body->field(kind));
    if (message.has_join()) message = JoinAs(666);
    if (message.has_leave()) message.mutable_leave()->set_code(grpc::ABORTED);
    if (message.has_contribution()) message.mutable_contribution()->set_round(1);
  }
  return messages;
}

v1::CoordinatorMessage Ask(RawCall& call, const v1::WorkerMessage& message) {
  call.Write(message.SerializeAsString());
  v1::CoordinatorMessage reply;
  REQUIRE(reply.ParseFromString(call.Read().value_or("not a message")));
  return reply;
}

struct JobOfOne {
  explicit JobOfOne(const CoordinatorServer::Options& options = {})
      : server(Unwrap(CoordinatorServer::Start(options))),
        address(server->address()),
        access(Unwrap(AccessFor({.coordinator = address, .credentials = options.credentials}))) {}

  void Found() {
    REQUIRE(member.Start(access, address, kAttend));
    const v1::CoordinatorMessage reply = Ask(member, JoinAs(7));
    REQUIRE(reply.welcome().members_size() == 1);
    CHECK(reply.welcome().members(0).process() == 7);
    id = reply.job();
  }

  // Any change would have come to the member first, as a Regroup, a Hurry or a Dismissal.
  void CheckUnchanged() {
    v1::WorkerMessage message = Blank(id, 1);
    message.mutable_contribution()->set_round(1);
    message.mutable_contribution()->set_value("mine");
    const v1::CoordinatorMessage reply = Ask(member, message);
    REQUIRE(reply.gathered().values_size() == 1);
    CHECK(reply.gathered().values(0) == "mine");
    CHECK(reply.epoch() == 1);
    CHECK(server->standing().state == JobState::kRunning);
  }

  std::unique_ptr<CoordinatorServer> server;
  const std::string address;
  const Access access;
  RawCall member;
  uint64_t id = 0;
};

TEST_CASE("Without the secret, no message reads or changes anything, before or during a job") {
  // A new method needs the same test.
  const auto* file = v1::WorkerMessage::descriptor()->file();
  REQUIRE(file->service_count() == 1);
  REQUIRE(file->service(0)->method_count() == 1);

  JobOfOne job;
  const auto try_all = [&](uint32_t epoch) {
    for (const v1::WorkerMessage& message : EveryMessage(job.id, epoch)) {
      CAPTURE(epoch, message.body_case());
      test::CheckStrangersAreRefused(job.access, job.address, kAttend, message.SerializeAsString());
    }
  };
  try_all(0);
  CHECK(job.server->standing().state == JobState::kFounding);
  job.Found();
  try_all(1);
  job.CheckUnchanged();
}

TEST_CASE("With the secret, a malformed message or another version ends only its own call") {
  JobOfOne job;
  job.Found();
  RawCall garbled, other_version;
  REQUIRE(garbled.Start(job.access, job.address, kAttend));
  garbled.Write(std::string(99, '\xff'));
  garbled.AwaitRefusal();

  REQUIRE(other_version.Start(job.access, job.address, kAttend));
  v1::WorkerMessage join = JoinAs(8);
  join.set_protocol_version(v1::PROTOCOL_VERSION + 1);
  CHECK(Ask(other_version, join).dismissal().message().find("version") != std::string::npos);
  job.CheckUnchanged();
}

TEST_CASE("Two jobs on one host have secrets of their own, which go when they end") {
  JobOfOne first, second;
  RawCall call;
  call.Start(first.access, second.address, kAttend);
  CHECK(call.AwaitRefusal() == grpc::UNAUTHENTICATED);

  const std::string file = first.server->credentials_file();
  REQUIRE(std::filesystem::exists(file));
  first.server.reset();
  CHECK_FALSE(std::filesystem::exists(file));
  second.Found();
}

TEST_CASE(
    "A restarted coordinator keeps its credentials, but takes no proof from before its time") {
  const test::ScratchDir folder;
  JobOfOne before({.credentials = folder / "job"});
  before.server.reset();
  // As whoever listened on the port meanwhile could have collected it.
  RawCall collected;
  const CallProof proof(before.access, before.address, collected.context);

  JobOfOne after({.address = before.address, .credentials = folder / "job"});
  CHECK(after.access.credentials->secret == before.access.credentials->secret);
  collected.Start(OpenChannel(after.address, after.access), kAttend);
  collected.Write(JoinAs(666).SerializeAsString());
  // An honest worker calls again after this code, and after no other.
  CHECK(collected.AwaitRefusal() == grpc::UNAVAILABLE);
  after.Found();
}

TEST_CASE(
    "A worker that has been waiting for its coordinator gets in, unless its secret is wrong") {
  const test::ScratchDir folder;
  const std::string address = JobOfOne({.credentials = folder / "job"}).address;
  REQUIRE_OK(SaveCredentials(*Unwrap(MakeCredentials()), folder / "other"));
  const auto inquire = [&](const std::string& name) {
    return Inquire({.coordinator = address, .credentials = folder / name}, {},
                   std::chrono::seconds(60));
  };
  auto right = std::async(std::launch::async, inquire, "job");
  auto wrong = std::async(std::launch::async, inquire, "other");
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  const JobOfOne job({.address = address, .credentials = folder / "job", .folder = "there"});
  CHECK(Unwrap(right.get()).folder == "there");
  test::CheckError(wrong.get(), absl::StatusCode::kUnauthenticated, "secret");
}

TEST_CASE("A coordinator listens on one address of this host") {
  CHECK(Unwrap(CheckListenAddress("127.0.0.2:0")).ip == "127.0.0.2");
  CHECK(Unwrap(CheckListenAddress("localhost:0")).ip == "127.0.0.1");
  test::CheckBadInput(CheckListenAddress("224.0.0.1:0"), "not an address of this host");
  test::CheckBadInput(CheckListenAddress("127.0.0.1:port"), "host:port");
}

}  // namespace
}  // namespace peertrain::server
