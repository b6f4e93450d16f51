// One bidirectional stream per pair of workers, all served by one thread and completion queue.
// Once two workers have opened each other's arenas, their stream carries only what finds no room
// there, and tells each when the other is gone.

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/server.h>

#include <mutex>
#include <set>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "transport/call_proof.h"
#include "transport/credentials.h"
#include "transport/cut_connections.h"
#include "transport/endpoint.h"
#include "transport/frame.h"
#include "transport/grpc_settings.h"
#include "transport/host_network.h"
#include "transport/mailbox.h"
#include "transport/shared_lane.h"
#include "transport/transport.h"

namespace peertrain {
namespace {

constexpr char kMethod[] = "/peertrain.v1.Peer/Exchange";
// Tells the caller where its connection comes from, which gRPC does not.
constexpr char kCallerKey[] = "peertrain-caller";
constexpr int64_t kArenaBytes = 128 << 20;

grpc::ByteBuffer ToBuffer(const Frame& frame) {
  using Storage = std::shared_ptr<const void>;
  std::vector<grpc::Slice> slices;
  slices.emplace_back(EncodeFrameHead(frame));
  for (const Parcel& parcel : frame.parcels) {
    const Payload* payload = PayloadOf(parcel.body);
    if (payload == nullptr) continue;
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

absl::StatusOr<Frame> FromBuffer(grpc::ByteBuffer& buffer) {
  auto slices = std::make_shared<std::vector<grpc::Slice>>();
  if (!buffer.Dump(slices.get()).ok()) return absl::InternalError("a frame is unreadable");
  buffer.Clear();
  Payload bytes{.storage = slices};
  for (const grpc::Slice& slice : *slices) {
    bytes.parts.push_back(std::as_bytes(std::span(slice.begin(), slice.size())));
  }
  return DecodeFrame(std::move(bytes));
}

// Either end of an Exchange call. Operations in flight keep it alive.
class Stream {
 public:
  virtual ~Stream() = default;
  virtual void Read(void* tag) = 0;
  virtual void Write(const grpc::ByteBuffer& buffer, void* tag) = 0;
  virtual void Cancel() = 0;

  grpc::ByteBuffer incoming;
  // Unknown on an accepted stream until its first frame.
  int peer = -1;
  bool heard_from = false;
};

struct DialedStream final : Stream {
  DialedStream(const Access& access, const std::string& address)
      : proof(access, address, context) {}

  void Read(void* tag) override { call->Read(&incoming, tag); }
  void Write(const grpc::ByteBuffer& buffer, void* tag) override { call->Write(buffer, tag); }
  void Cancel() override { context.TryCancel(); }

  grpc::ClientContext context;
  CallProof proof;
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
  GrpcTransport(bool shared_memory, Access access)
      : access_(std::move(access)), gate_(access_), shared_memory_(shared_memory) {}

  ~GrpcTransport() override {
    {
      const std::lock_guard lock(mutex_);
      closing_ = true;
      for (const StreamPtr& stream : std::exchange(open_streams_, {})) stream->Cancel();
      early_streams_.clear();
      peers_.clear();
      // A write to a frozen peer would otherwise hold this up for a heartbeat.
      if (writes_ > 0) CutConnections(connections_);
    }
    watcher_.reset();
    if (server_) server_->Shutdown(std::chrono::system_clock::now());
    queue_->Shutdown();
    if (thread_.joinable()) {
      thread_.join();
    } else {
      Serve();
    }
  }

  bool Start(int port) {
    grpc::ServerBuilder builder;
    Listen(builder, JoinHostAndPort(access_.host, port), access_, &port_);
    builder.RegisterAsyncGenericService(&service_);
    queue_ = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    if (!server_ || port_ == 0) return false;
    gate_.SetPort(port_);
    // Before Connect, too, pings must be answered and strangers sent away.
    Accept();
    thread_ = std::thread([this] { Serve(); });
    return true;
  }

  std::string address() const override { return JoinHostAndPort(access_.host, port_); }

  void Connect(const Membership& membership, int rank, Handlers handlers) override {
    self_ = {.job = membership.job, .epoch = membership.epoch, .sender = rank};
    handlers_ = std::move(handlers);
    const std::lock_guard lock(mutex_);
    peers_.resize(membership.members.size());
    if (shared_memory_) arena_ = SharedArena::Create(kArenaBytes, LaneControlBytes(peers_.size()));
    for (Peer& peer : peers_) peer.mailbox = std::make_unique<Mailbox>(self_, arena_.get());
    for (int peer = 0; peer < rank; ++peer) {
      Dial(peer, AddressToDial(membership.members[peer].address, access_));
    }
    for (const StreamPtr& stream : std::exchange(early_streams_, {})) ReadNext(stream);
    if (arena_ == nullptr) return;
    watcher_ = std::make_unique<LaneWatcher>(*arena_, [this] {
      const std::lock_guard delivery(delivery_);
      DrainLanes();
    });
  }

  void Send(std::vector<Message> messages, Urgency urgency) override {
    const std::lock_guard lock(mutex_);
    if (closing_) return;
    for (Message& message : messages) {
      Peer& peer = peers_[message.to];
      if (peer.mailbox) peer.mailbox->Post(std::move(message.body), urgency);
    }
    for (const Message& message : messages) WriteNext(message.to);
  }

  void Poll() override {
    if (watcher_ == nullptr) return;
    watcher_->NotePoll();
    const std::unique_lock delivery(delivery_, std::try_to_lock);
    if (delivery) DrainLanes();
  }

 private:
  struct Peer {
    // Set once it can be written to.
    StreamPtr stream;
    // Null once the peer is lost.
    std::unique_ptr<Mailbox> mailbox;
    // Null without the peer's arena.
    std::unique_ptr<SharedLane> lane;
    // gRPC allows one write at a time.
    bool writing = false;
  };

  void Serve() {
    void* tag = nullptr;
    bool ok = false;
    while (queue_->Next(&tag, &ok)) {
      const std::unique_ptr<Completion> completion(static_cast<Completion*>(tag));
      (*completion)(ok);
    }
  }

  // These six require mutex_, and that closing_ is false.

  void Dial(int peer, const std::string& address) {
    const auto stream = std::make_shared<DialedStream>(access_, address);
    stream->peer = peer;
    stream->call = grpc::GenericStub(OpenChannel(address, access_))
                       .PrepareCall(&stream->context, kMethod, queue_.get());
    open_streams_.insert(stream);
    stream->call->StartCall(Tag([this, stream, address](bool ok) {
      const std::lock_guard delivery(delivery_);
      if (!ok) return Close(stream, absl::UnavailableError("cannot connect to " + address));
      const std::lock_guard lock(mutex_);
      if (!closing_) AwaitAnswer(stream, address);
    }));
  }

  // Nothing is written before the answer either: the port of a dead peer may be anybody's by now.
  void AwaitAnswer(const std::shared_ptr<DialedStream>& stream, const std::string& address) {
    stream->call->ReadInitialMetadata(Tag([this, stream, address](bool ok) {
      const std::lock_guard delivery(delivery_);
      if (!ok || !stream->proof.CheckAnswer(stream->context).ok()) {
        return Close(stream, absl::UnavailableError(address + " did not prove the job's secret"));
      }
      const std::lock_guard lock(mutex_);
      if (closing_) return;
      const std::string caller = ValueOf(stream->context.GetServerInitialMetadata(), kCallerKey);
      connections_.emplace(PortOf(caller), PortOf(address));
      peers_[stream->peer].stream = stream;
      WriteNext(stream->peer);
      ReadNext(stream);
    }));
  }

  void Accept() {
    const auto stream = std::make_shared<AcceptedStream>();
    service_.RequestCall(&stream->context, &stream->call, queue_.get(), queue_.get(),
                         Tag([this, stream](bool ok) {
                           const std::lock_guard lock(mutex_);
                           if (!ok || closing_) return;
                           Accept();
                           Answer(stream);
                         }));
  }

  void Answer(const std::shared_ptr<AcceptedStream>& stream) {
    if (const absl::Status status = gate_.Admit(stream->context); !status.ok()) {
      return stream->call.Finish({grpc::UNAUTHENTICATED, std::string(status.message())},
                                 Tag([stream](bool) {}));
    }
    if (stream->context.method() != kMethod) return stream->Cancel();
    open_streams_.insert(stream);
    connections_.emplace(port_, PortOf(stream->context.peer()));
    stream->context.AddInitialMetadata(kCallerKey, stream->context.peer());
    // If this fails, so does the read.
    stream->call.SendInitialMetadata(Tag([this, stream](bool) {
      const std::lock_guard lock(mutex_);
      if (closing_) return;
      if (peers_.empty()) return early_streams_.push_back(stream);
      ReadNext(stream);
    }));
  }

  void ReadNext(const StreamPtr& stream) {
    stream->Read(Tag([this, stream](bool ok) { OnRead(stream, ok); }));
  }

  void WriteNext(int rank) {
    Peer& peer = peers_[rank];
    if (!peer.stream) return;
    const bool by_lane = peer.lane && peer.mailbox->peer_reads_arena();
    if (peer.writing && !by_lane) return;
    std::optional<Frame> frame = peer.mailbox->NextFrame();
    while (frame && by_lane && peer.lane->Send(*frame)) frame = peer.mailbox->NextFrame();
    if (!frame) return;
    if (peer.writing) return peer.mailbox->PutBack(*std::move(frame));
    peer.writing = true;
    ++writes_;
    // A failed write needs no report, since the stream's read fails too.
    peer.stream->Write(ToBuffer(*frame), Tag([this, rank, stream = peer.stream](bool ok) {
                         const std::lock_guard lock(mutex_);
                         --writes_;
                         if (!ok || closing_) return;
                         peers_[rank].writing = false;
                         WriteNext(rank);
                       }));
  }

  void OnRead(const StreamPtr& stream, bool ok) {
    const std::lock_guard delivery(delivery_);
    if (!ok) {
      DrainLanes();
      return Close(stream, absl::UnavailableError("its connection closed"));
    }
    absl::StatusOr<Frame> frame = FromBuffer(stream->incoming);
    if (!frame.ok()) return Close(stream, frame.status());
    const bool first = !std::exchange(stream->heard_from, true);

    std::unique_lock lock(mutex_);
    if (closing_ || !open_streams_.contains(stream)) return;
    absl::StatusOr<std::vector<Message>> messages = Admit(stream, *std::move(frame));
    if (messages.ok()) ReadNext(stream);
    lock.unlock();

    if (!messages.ok()) return Close(stream, messages.status());
    if (first) handlers_.connected(stream->peer);
    if (!messages->empty()) handlers_.received(*std::move(messages));
  }

  // Requires delivery_.
  void DrainLanes() {
    std::unique_lock lock(mutex_);
    for (size_t rank = 0; rank < peers_.size(); ++rank) {
      while (!closing_ && peers_[rank].lane && peers_[rank].lane->HasFrame()) {
        const StreamPtr stream = peers_[rank].stream;
        absl::StatusOr<Frame> frame = peers_[rank].lane->Receive();
        absl::StatusOr<std::vector<Message>> messages =
            frame.ok() ? Admit(stream, *std::move(frame)) : frame.status();
        lock.unlock();
        if (messages.ok()) {
          handlers_.received(*std::move(messages));
        } else {
          Close(stream, messages.status());
        }
        lock.lock();
      }
    }
  }

  // Requires mutex_. A caller that is not an awaited peer is only hung up on; the job goes on.
  absl::StatusOr<std::vector<Message>> Admit(const StreamPtr& stream, Frame frame) {
    const int sender = frame.sender;
    const bool of_this_job = frame.job == self_.job && frame.epoch == self_.epoch;
    const bool newcomer = stream->peer < 0 && of_this_job && sender > self_.sender &&
                          sender < peers_.size() && peers_[sender].mailbox &&
                          !peers_[sender].stream;
    if (newcomer) {
      stream->peer = sender;
      peers_[sender].stream = stream;
    }
    if (!of_this_job || stream->peer < 0 || sender != stream->peer) {
      return absl::InternalError("it sent a frame of another job or rank");
    }
    Peer& peer = peers_[sender];
    absl::StatusOr<std::vector<Message>> messages = peer.mailbox->Unpack(std::move(frame));
    if (newcomer) WriteNext(sender);
    if (!peer.lane && peer.mailbox->peer_arena()) {
      peer.lane = SharedLane::Open(*arena_, self_.sender, peer.mailbox->peer_arena(), sender);
    }
    return messages;
  }

  // Requires delivery_.
  void Close(const StreamPtr& stream, const absl::Status& cause) {
    {
      const std::lock_guard lock(mutex_);
      if (closing_) return;
      stream->Cancel();
      if (open_streams_.erase(stream) == 0) return;
      if (stream->peer < 0) return;
      peers_[stream->peer] = {};
    }
    handlers_.lost(stream->peer, cause);
  }

  const Access access_;
  Gate gate_;
  grpc::AsyncGenericService service_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::unique_ptr<grpc::Server> server_;
  int port_ = 0;
  // This worker's identity.
  Frame self_;
  Handlers handlers_;
  std::thread thread_;
  const bool shared_memory_;
  std::unique_ptr<LaneWatcher> watcher_;

  // Held while a handler runs, and taken before mutex_.
  std::mutex delivery_;

  // Guards what follows. It is never held while a handler runs.
  std::mutex mutex_;
  bool closing_ = false;
  std::unique_ptr<SharedArena> arena_;
  std::vector<Peer> peers_;
  std::set<StreamPtr> open_streams_;
  // Those of them that were accepted before Connect, and are not read yet.
  std::vector<StreamPtr> early_streams_;
  // These two count lost peers too.
  std::set<PortPair> connections_;
  int writes_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Transport>> MakeGrpcTransport(bool shared_memory,
                                                             const Access& access) {
  std::unique_ptr<GrpcTransport> transport;
  RETURN_IF_ERROR(ListenWithin(access.host, access.ports, [&](int port) {
    transport = std::make_unique<GrpcTransport>(shared_memory, access);
    return transport->Start(port);
  }));
  return transport;
}

}  // namespace peertrain
