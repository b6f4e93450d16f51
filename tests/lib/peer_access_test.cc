#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/server.h>

#include <map>

#include "lib/test_peer.h"
#include "support/raw_call.h"
#include "transport/frame.h"

namespace peertrain::test {
namespace {

constexpr char kExchange[] = "/peertrain.v1.Peer/Exchange";
using Metadata = std::multimap<std::string, std::string>;

Membership MembersAt(const std::vector<std::string>& addresses) {
  Membership membership{.job = 77, .epoch = 2};
  for (const std::string& address : addresses) membership.members.push_back({.address = address});
  return membership;
}

// With the secret, this would take rank 1's place and be heard.
std::string FrameOfRankOne(uint32_t epoch = 2) {
  return EncodeFrameHead({.job = 77, .epoch = epoch, .sender = 1, .parcels = {{Credit{8}}}});
}

// Rank 0 of two, still waiting for rank 1.
struct WaitingJob {
  explicit WaitingJob(bool tls) : access(NewAccess(tls)) { first.Connect(membership, 0); }

  void CheckUnharmed() {
    second.Connect(membership, 1);
    second.Send(0, floats);
    first.Send(1, floats);
    CHECK(FloatsOf(second.Await(second.received, 1)[0].body) == floats);
    REQUIRE(std::holds_alternative<Gradient>(first.Await(first.received, 1)[0].body));
    first.Await(first.connected, 1);
    first.Await(first.lost, 0);
  }

  // Sent without a copy, so it must outlive the peers.
  const std::vector<float> floats{1, 2};
  const Access access;
  TestPeer first{access}, second{access};
  const std::string address = first.transport->address();
  const Membership membership = MembersAt({address, second.transport->address()});
};

// A server that takes one call, and checks nothing.
class Impostor {
 public:
  explicit Impostor(const Access& access) {
    grpc::ServerBuilder builder;
    Listen(builder, "127.0.0.1:0", access, &port_);
    builder.RegisterAsyncGenericService(&service_);
    queue_ = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    REQUIRE(server_ != nullptr);
    service_.RequestCall(&context_, &call_, queue_.get(), queue_.get(), this);
  }
  ~Impostor() {
    server_->Shutdown(std::chrono::system_clock::now());
    queue_->Shutdown();
    void* tag = nullptr;
    for (bool ok = false; queue_->Next(&tag, &ok);) continue;
  }

  std::string address() const { return "127.0.0.1:" + std::to_string(port_); }

  Metadata AwaitCall() {
    REQUIRE(Await());
    Metadata metadata;
    for (const auto& [key, value] : context_.client_metadata()) {
      if (!key.starts_with("peertrain-")) continue;
      metadata.emplace(std::string(key.begin(), key.end()),
                       std::string(value.begin(), value.end()));
    }
    return metadata;
  }

  // Returns whether the caller sends anything.
  bool Answer(const Metadata& metadata, const std::string& frame) {
    for (const auto& [key, value] : metadata) context_.AddInitialMetadata(key, value);
    const grpc::Slice slice(frame);
    call_.Write(grpc::ByteBuffer(&slice, 1), this);
    Await();
    grpc::ByteBuffer buffer;
    call_.Read(&buffer, this);
    return Await();
  }

 private:
  bool Await() {
    void* tag = nullptr;
    bool ok = false;
    return queue_->Next(&tag, &ok) && ok;
  }

  grpc::AsyncGenericService service_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::unique_ptr<grpc::Server> server_;
  grpc::GenericServerContext context_;
  grpc::GenericServerAsyncReaderWriter call_{&context_};
  int port_ = 0;
};

TEST_CASE("A worker hears a call that has the job's credentials, and no other") {
  WaitingJob job(/*tls=*/GENERATE(false, true));
  SECTION("with them") {
    RawCall call;
    REQUIRE(call.Start(job.access, job.address, kExchange));
    REQUIRE(call.Write(FrameOfRankOne()));
    CHECK(call.Read());
    CHECK(std::get<Credit>(job.first.Await(job.first.received, 1)[0].body).summed == 8);
  }
  SECTION("without them") {
    CheckStrangersAreRefused(job.access, job.address, kExchange, FrameOfRankOne());
    job.CheckUnharmed();
  }
}

TEST_CASE("A stranger is hung up on before it has sent much, even before the worker has a rank") {
  const Access access = NewAccess();
  const TestPeer worker(access);
  RawCall call;
  call.Start(OpenChannel(worker.transport->address(), access), kExchange);
  const std::string megabyte(1 << 20, 'x');
  int sent = 0;
  while (sent < 200 && call.Write(megabyte)) ++sent;
  CHECK(sent < 64);
  CHECK(call.AwaitRefusal() == grpc::UNAUTHENTICATED);
}

TEST_CASE("A caller with the secret is hung up on for a bad first frame, and the job goes on") {
  WaitingJob job(/*tls=*/false);
  const auto refusal = [&](const std::string& method, const std::string& frame) {
    RawCall call;
    call.Start(job.access, job.address, method);
    call.Write(frame);
    return call.AwaitRefusal();
  };
  const std::string frame = FrameOfRankOne();
  for (const std::string& bad :
       {std::string(), std::string(99, '\xff'), frame + "x", frame.substr(0, frame.size() - 1),
        FrameOfRankOne(/*epoch=*/1), EncodeFrameHead({.job = 77, .epoch = 2, .sender = -1}),
        EncodeFrameHead({.job = 77, .epoch = 2, .sender = 2})}) {
    CHECK(refusal(kExchange, bad) == grpc::CANCELLED);
  }
  CHECK(refusal("/peertrain.v2.Peer/Exchange", frame) == grpc::CANCELLED);
  job.CheckUnharmed();
}

TEST_CASE("A frame over the size limit is not delivered, and ends its connection") {
  WaitingJob job(/*tls=*/false);
  // Valid but for its size. All of its parts are the same memory.
  const std::vector<float> megabyte(1 << 18);
  Gradient gradient;
  for (int i = 0; i < 257; ++i) gradient.payload.Append(megabyte.data(), std::ssize(megabyte));
  TestPeer sender(job.access);
  sender.Connect(MembersAt({job.address, sender.transport->address()}), 1);
  sender.transport->Send({{.to = 0, .body = gradient}}, Urgency::kNow);
  sender.Await(sender.lost, 1);
  job.first.Await(job.first.lost, 1);
  job.first.Await(job.first.received, 0);
}

TEST_CASE("A worker tells nothing to a server without the secret, and takes nothing from it") {
  const Access access = NewAccess();
  Impostor impostor(NewAccess());
  const std::vector<float> floats{1, 2};
  TestPeer worker(access);
  worker.Connect(MembersAt({impostor.address(), ""}), 1);
  worker.Send(0, floats);

  const Metadata heard = impostor.AwaitCall();
  REQUIRE(heard.size() == 2);
  for (const auto& [key, value] : heard) CHECK(value != access.credentials->secret);
  const bool echoes = GENERATE(false, true);
  CHECK_FALSE(impostor.Answer(echoes ? heard : Metadata(),
                              EncodeFrameHead({.job = 77, .epoch = 2, .parcels = {{Credit{8}}}})));
  worker.Await(worker.lost, 1);
  worker.Await(worker.connected, 0);
  worker.Await(worker.received, 0);
}

TEST_CASE(
    "With TLS, a worker refuses a server with another certificate, even one with the secret") {
  const Access access = NewAccess(/*tls=*/true);
  Credentials forged = *NewAccess().credentials;
  forged.secret = access.credentials->secret;
  TestPeer server({.credentials = std::make_shared<Credentials>(forged), .tls = true});
  TestPeer worker(access);
  const Membership membership = MembersAt({server.transport->address(), ""});
  server.Connect(membership, 0);
  worker.Connect(membership, 1);
  worker.Await(worker.lost, 1);
  worker.Await(worker.connected, 0);
}

TEST_CASE("A proof works once") {
  WaitingJob job(/*tls=*/false);
  // The impostor only shows what a proof for the worker looks like.
  Impostor recorder(job.access);
  RawCall recorded;
  const CallProof proof(job.access, job.address, recorded.context);
  recorded.Start(OpenChannel(recorder.address(), job.access), kExchange);
  const Metadata metadata = recorder.AwaitCall();

  const auto replay = [&](const std::string& frame) {
    RawCall call;
    for (const auto& [key, value] : metadata) call.context.AddMetadata(key, value);
    call.Start(OpenChannel(job.address, job.access), kExchange);
    call.Write(frame);
    const grpc::StatusCode code = call.AwaitRefusal();
    CHECK(proof.CheckAnswer(call.context).ok() == (code != grpc::UNAUTHENTICATED));
    return code;
  };
  CHECK(replay("not a frame") == grpc::CANCELLED);
  CHECK(replay(FrameOfRankOne()) == grpc::UNAUTHENTICATED);
  job.CheckUnharmed();
}

}  // namespace
}  // namespace peertrain::test
