// One bidirectional stream per pair of workers, all served by one thread and completion queue.

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/server.h>

#include <deque>
#include <mutex>
#include <set>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "transport/frame.h"
#include "transport/grpc_settings.h"
#include "transport/transport.h"

namespace peertrain {
namespace {

constexpr char kMethod[] = "/peertrain.v1.Peer/Exchange";
constexpr char kLoopback[] = "127.0.0.1";

grpc::ByteBuffer ToBuffer(const Message& message) {
  using Storage = std::shared_ptr<const void>;
  std::vector<grpc::Slice> slices;
  slices.emplace_back(EncodeFrameHead(message));
  if (const Payload* payload = PayloadOf(message)) {
    for (const auto& part : payload->parts) {
      // Only the constructor with a destroy function leaves the bytes where they are.
      slices.emplace_back(
          const_cast<std::byte*>(part.data()), part.size(),
          [](void* storage) { delete static_cast<Storage*>(storage); },
          new Storage(payload->storage));
    }
  }
  return {slices.data(), slices.size()};
}

absl::StatusOr<Message> FromBuffer(grpc::ByteBuffer& buffer) {
  auto slices = std::make_shared<std::vector<grpc::Slice>>();
  if (!buffer.Dump(slices.get()).ok()) return absl::InternalError("a frame is unreadable");
  buffer.Clear();
  Payload frame{.storage = slices};
  for (const grpc::Slice& slice : *slices) {
    frame.parts.push_back(std::as_bytes(std::span(slice.begin(), slice.size())));
  }
  return DecodeFrame(std::move(frame));
}

// Either end of an Exchange call. Operations in flight keep it alive.
class Stream {
 public:
  virtual ~Stream() = default;
  virtual void Read(void* tag) = 0;
  virtual void Write(const grpc::ByteBuffer& buffer, void* tag) = 0;
  virtual void Cancel() = 0;

  grpc::ByteBuffer incoming;
  // Unknown on an accepted stream until its Hello.
  int peer = -1;
};

struct DialedStream final : Stream {
  void Read(void* tag) override { call->Read(&incoming, tag); }
  void Write(const grpc::ByteBuffer& buffer, void* tag) override { call->Write(buffer, tag); }
  void Cancel() override { context.TryCancel(); }

  grpc::ClientContext context;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> call;
};

struct AcceptedStream final : Stream {
  void Read(void* tag) override { call.Read(&incoming, tag); }
  void Write(const grpc::ByteBuffer& buffer, void* tag) override { call.Write(buffer, tag); }
  void Cancel() override { context.TryCancel(); }

  grpc::GenericServerContext context;
  grpc::GenericServerAsyncReaderWriter call{&context};
};

using StreamPtr = std::shared_ptr<Stream>;
using Completion = std::function<void(bool ok)>;

void* Tag(Completion completion) { return new Completion(std::move(completion)); }

class GrpcTransport final : public Transport {
 public:
  ~GrpcTransport() override {
    {
      const std::lock_guard lock(mutex_);
      closing_ = true;
      for (const StreamPtr& stream : std::exchange(open_streams_, {})) stream->Cancel();
      peers_.clear();
    }
    if (server_) server_->Shutdown(std::chrono::system_clock::now());
    queue_->Shutdown();
    if (thread_.joinable()) {
      thread_.join();
    } else {
      Serve();
    }
  }

  absl::Status Start() {
    grpc::ServerBuilder builder;
    Listen(builder, absl::StrCat(kLoopback, ":0"), &port_);
    builder.RegisterAsyncGenericService(&service_);
    queue_ = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    if (server_ && port_ != 0) return absl::OkStatus();
    return absl::UnavailableError(absl::StrCat("cannot listen on a free port of ", kLoopback));
  }

  std::string address() const override { return absl::StrCat(kLoopback, ":", port_); }

  void Connect(const Membership& membership, int rank, Handlers handlers) override {
    hello_ = {.job = membership.job, .epoch = membership.epoch, .from = rank, .body = Hello{}};
    handlers_ = std::move(handlers);
    const std::lock_guard lock(mutex_);
    peers_.resize(membership.members.size());
    for (int peer = 0; peer < rank; ++peer) Dial(peer, membership.members[peer].address);
    Accept();
    thread_ = std::thread([this] { Serve(); });
  }

  void Send(const Message& message) override {
    grpc::ByteBuffer buffer = ToBuffer(message);
    const std::lock_guard lock(mutex_);
    if (closing_ || peers_[message.to].lost) return;
    peers_[message.to].unsent.emplace_back().Swap(&buffer);
    WriteNext(message.to);
  }

 private:
  struct Peer {
    // Set once it can be written to.
    StreamPtr stream;
    std::deque<grpc::ByteBuffer> unsent;
    // gRPC allows one write at a time.
    bool writing = false;
    bool lost = false;
  };

  void Serve() {
    void* tag = nullptr;
    bool ok = false;
    while (queue_->Next(&tag, &ok)) {
      const std::unique_ptr<Completion> completion(static_cast<Completion*>(tag));
      (*completion)(ok);
    }
  }

  // These four require mutex_, and that closing_ is false.

  void Dial(int peer, const std::string& address) {
    const auto stream = std::make_shared<DialedStream>();
    stream->peer = peer;
    stream->call = grpc::GenericStub(OpenChannel(address))
                       .PrepareCall(&stream->context, kMethod, queue_.get());
    open_streams_.insert(stream);
    peers_[peer].unsent.push_back(ToBuffer(hello_));
    stream->call->StartCall(Tag([this, stream, address](bool ok) {
      if (!ok) return Close(stream, absl::UnavailableError("cannot connect to " + address));
      Adopt(stream);
    }));
  }

  void Accept() {
    const auto stream = std::make_shared<AcceptedStream>();
    service_.RequestCall(&stream->context, &stream->call, queue_.get(), queue_.get(),
                         Tag([this, stream](bool ok) {
                           const std::lock_guard lock(mutex_);
                           if (!ok || closing_) return;
                           Accept();
                           if (stream->context.method() != kMethod) return stream->Cancel();
                           open_streams_.insert(stream);
                           ReadNext(stream);
                         }));
  }

  void ReadNext(const StreamPtr& stream) {
    stream->Read(Tag([this, stream](bool ok) { OnRead(stream, ok); }));
  }

  void WriteNext(int rank) {
    Peer& peer = peers_[rank];
    if (!peer.stream || peer.writing || peer.unsent.empty()) return;
    peer.writing = true;
    // A failed write needs no report, since the stream's read fails too.
    peer.stream->Write(peer.unsent.front(), Tag([this, rank, stream = peer.stream](bool ok) {
                         const std::lock_guard lock(mutex_);
                         if (!ok || closing_) return;
                         peers_[rank].writing = false;
                         WriteNext(rank);
                       }));
    peer.unsent.pop_front();
  }

  void OnRead(const StreamPtr& stream, bool ok) {
    if (!ok) return Close(stream, absl::UnavailableError("its connection closed"));
    absl::StatusOr<Message> message = FromBuffer(stream->incoming);
    if (!message.ok()) return Close(stream, message.status());
    if (stream->peer < 0) return Identify(stream, *message);
    if (message->from != stream->peer) {
      return Close(stream, absl::InternalError("it sent a frame under another rank"));
    }
    {
      const std::lock_guard lock(mutex_);
      if (closing_) return;
      ReadNext(stream);
    }
    message->to = hello_.from;
    handlers_.received(*std::move(message));
  }

  // A caller that is not an awaited peer is hung up on, and the job goes on.
  void Identify(const StreamPtr& stream, const Message& first) {
    {
      const std::lock_guard lock(mutex_);
      if (std::holds_alternative<Hello>(first.body) && first.job == hello_.job &&
          first.epoch == hello_.epoch && first.from > hello_.from && first.from < peers_.size() &&
          !peers_[first.from].stream && !peers_[first.from].lost) {
        stream->peer = first.from;
      }
    }
    if (stream->peer < 0) return Close(stream, absl::OkStatus());
    Adopt(stream);
  }

  void Adopt(const StreamPtr& stream) {
    {
      const std::lock_guard lock(mutex_);
      if (closing_) return;
      peers_[stream->peer].stream = stream;
      WriteNext(stream->peer);
      ReadNext(stream);
    }
    handlers_.connected(stream->peer);
  }

  void Close(const StreamPtr& stream, const absl::Status& cause) {
    {
      const std::lock_guard lock(mutex_);
      if (closing_) return;
      stream->Cancel();
      open_streams_.erase(stream);
      if (stream->peer < 0) return;
      peers_[stream->peer] = {.lost = true};
    }
    handlers_.lost(stream->peer, cause);
  }

  grpc::AsyncGenericService service_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::unique_ptr<grpc::Server> server_;
  int port_ = 0;
  // This worker's identity.
  Message hello_;
  Handlers handlers_;
  std::thread thread_;

  // Guards what follows. It is never held while a handler runs.
  std::mutex mutex_;
  bool closing_ = false;
  std::vector<Peer> peers_;
  std::set<StreamPtr> open_streams_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Transport>> MakeGrpcTransport() {
  auto transport = std::make_unique<GrpcTransport>();
  if (absl::Status status = transport->Start(); !status.ok()) return status;
  return transport;
}

}  // namespace peertrain
