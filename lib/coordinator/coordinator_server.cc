#include "coordinator/coordinator_server.h"

#include <grpcpp/server.h>
#include <grpcpp/server_context.h>
#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <random>
#include <thread>
#include <utility>

#include "base/status.h"
#include "coordinator/job_wire.h"
#include "coordinator/listen_address.h"
#include "coordinator/trace_file.h"
#include "peertrain/placement.h"
#include "peertrain/v1/coordinator.grpc.pb.h"
#include "transport/awake_timer.h"
#include "transport/call_proof.h"
#include "transport/grpc_settings.h"
#include "transport/host_network.h"

namespace peertrain::server {
namespace {

// How long a frozen worker may keep Wait from returning, once the job is over.
constexpr auto kFarewellTimeout = std::chrono::seconds(2);
constexpr auto kTickInterval = std::chrono::milliseconds(100);

uint64_t NewJobId() {
  std::random_device entropy;
  return std::uniform_int_distribution<uint64_t>(1)(entropy);
}

// One worker's call. It lives until none of its operations is pending.
struct Call {
  enum class Step { kAccept, kGreet, kRead, kWrite, kFinish };
  struct Tag {
    Call* call;
    Step step;
  };

  CallId id = 0;
  grpc::ServerContext context;
  grpc::ServerAsyncReaderWriter<v1::CoordinatorMessage, v1::WorkerMessage> stream{&context};
  Tag accept{this, Step::kAccept}, greet{this, Step::kGreet}, read{this, Step::kRead},
      write{this, Step::kWrite}, finish{this, Step::kFinish};
  v1::WorkerMessage incoming;
  // The first is being written.
  std::deque<std::shared_ptr<const v1::CoordinatorMessage>> outbox;
  int pending = 0;
  // Dismissed or cut off: nothing more is heard or queued, and it finishes once outbox is empty.
  bool closing = false;
};

// Where a killed server has left its own, the next on that port takes them, and so its workers.
absl::StatusOr<std::shared_ptr<const Credentials>> FindCredentials(const std::string& path,
                                                                   const Endpoint& address) {
  if (path.empty() && address.port == 0) return MakeCredentials();
  std::string file = path;
  if (file.empty()) {
    ASSIGN_OR_RETURN(file, DefaultCredentialsFile(address.ToString()));
  }
  absl::StatusOr<std::shared_ptr<const Credentials>> found = LoadCredentials(file);
  if (found.ok() || (!path.empty() && !absl::IsNotFound(found.status()))) return found;
  ASSIGN_OR_RETURN(auto made, MakeCredentials());
  if (!path.empty()) RETURN_IF_ERROR(SaveCredentials(*made, path));
  return made;
}

JobRules RulesFor(const CoordinatorServer::Options& options, const std::string& address) {
  const bool everywhere = HostOf(address) == kEveryAddress;
  return {.workers = options.workers,
          .min_workers = options.min_workers,
          .patience = options.patience,
          .description = {.command = options.command,
                          .folder = options.folder,
                          .heartbeat = options.heartbeat},
          .address = everywhere ? JoinHostAndPort(HostName(), PortOf(address)) : address,
          .hosts = options.hosts,
          .stall_warning = options.stall_warning,
          .traced = !options.trace_file.empty(),
          .in_worker = options.in_worker};
}

class GrpcCoordinator final : public CoordinatorServer {
 public:
  GrpcCoordinator(const Options& options, Access access)
      : access_(std::move(access)),
        options_(options),
        gate_(access_),
        credentials_file_(options.credentials) {}

  ~GrpcCoordinator() override {
    if (owns_credentials_file_) unlink(credentials_file_.c_str());
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    if (server_ != nullptr) server_->Shutdown(std::chrono::system_clock::now());
    queue_->Shutdown();
    if (thread_.joinable()) {
      thread_.join();
    } else {
      Serve();  // A queue must be drained even when the server never started.
    }
  }

  bool Bind(Endpoint address) {
    grpc::ServerBuilder builder;
    Listen(builder, address.ToString(), access_, &address.port);
    builder.RegisterService(&service_);
    queue_ = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    address_ = address.ToString();
    gate_.SetPort(address.port);
    return server_ != nullptr && address.port != 0;
  }

  absl::Status Open() {
    if (!options_.trace_file.empty()) {
      ASSIGN_OR_RETURN(trace_, TraceFile::Create(options_.trace_file));
    }
    job_ = std::make_unique<Job>(NewJobId(), RulesFor(options_, address_));
    if (credentials_file_.empty()) {
      ASSIGN_OR_RETURN(credentials_file_, DefaultCredentialsFile(address_));
      RETURN_IF_ERROR(SaveCredentials(*access_.credentials, credentials_file_));
      owns_credentials_file_ = true;
    }
    AcceptNext();
    thread_ = std::thread([this] { Serve(); });
    return absl::OkStatus();
  }

  const std::string& address() const override { return address_; }
  const std::string& credentials_file() const override { return credentials_file_; }

  absl::Status Wait() override {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return job_->over(); });
    // One call is always waiting to be accepted.
    changed_.wait_for(lock, kFarewellTimeout, [&] { return calls_.size() <= 1; });
    return job_->outcome();
  }

  void WaitFor(std::chrono::milliseconds limit) override {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, limit, [&] { return job_->over() && calls_.size() <= 1; });
  }

  Description Describe() const override {
    const std::lock_guard lock(mutex_);
    return job_->Describe(/*with_members=*/true);
  }

  std::vector<std::string> TakeWarnings() override {
    const std::lock_guard lock(mutex_);
    return job_->TakeWarnings();
  }

  void ProcessEnded(int rank, std::optional<int> alive) override {
    const std::lock_guard lock(mutex_);
    job_->ProcessEnded(rank, alive);
    SendReplies();
  }

  void Stop() override {
    const std::lock_guard lock(mutex_);
    job_->Stop();
    SendReplies();
  }

  Standing standing() const override {
    const std::lock_guard lock(mutex_);
    return {job_->state(), job_->failure(), job_->outcome(), job_->last_members(), job_->epoch()};
  }

 private:
  void Serve() {
    void* tag = nullptr;
    bool ok = false;
    for (;;) {
      const auto event =
          queue_->AsyncNext(&tag, &ok, std::chrono::system_clock::now() + kTickInterval);
      if (event == grpc::CompletionQueue::SHUTDOWN) return;
      const std::lock_guard lock(mutex_);
      if (!stopping_) {
        job_->Tick(clock_.awake());
        SendReplies();
      }
      if (event == grpc::CompletionQueue::TIMEOUT) continue;
      const auto [call, step] = *static_cast<Call::Tag*>(tag);
      if (!stopping_) {
        Advance(*call, step, ok);
        SendReplies();
      }
      if (--call->pending == 0) calls_.erase(CallId{call->id});
      changed_.notify_all();
    }
  }

  // The methods from here on require mutex_.

  void Advance(Call& call, Call::Step step, bool ok) {
    switch (step) {
      case Call::Step::kAccept:
        AcceptNext();
        if (ok) Greet(call);
        break;
      case Call::Step::kGreet:
        ReadNext(call);
        break;
      case Call::Step::kRead:
        if (call.closing) break;
        if (ok) {
          Deliver(call.incoming, call.id, *job_);
          WriteSpans();
          ReadNext(call);
        } else {
          job_->Disconnect(call.id);
          call.closing = true;
          if (call.outbox.empty()) WriteNext(call);
        }
        break;
      case Call::Step::kWrite:
        // After a failed write the read fails too, which is what reports the loss.
        call.outbox.pop_front();
        WriteNext(call);
        break;
      case Call::Step::kFinish:
        break;
    }
  }

  void WriteSpans() {
    for (const auto& [member, spans] : job_->TakeSpans()) {
      const absl::Status status = trace_->Add(member, spans);
      if (!status.ok()) job_->Warn(std::string(status.message()));
    }
  }

  void SendReplies() {
    for (const Reply& reply : job_->TakeReplies()) {
      const auto message =
          std::make_shared<const v1::CoordinatorMessage>(Encode(job_->id(), reply));
      for (const CallId id : reply.to) {
        Call& call = *calls_.at(id);
        if (call.closing) continue;
        call.outbox.push_back(message);
        call.closing = message->has_dismissal();
        if (call.outbox.size() == 1) WriteNext(call);
      }
    }
    changed_.notify_all();
  }

  void AcceptNext() {
    Call& call = *(calls_[next_id_] = std::make_unique<Call>());
    call.id = next_id_++;
    ++call.pending;
    service_.RequestAttend(&call.context, &call.stream, queue_.get(), queue_.get(), &call.accept);
  }

  void Greet(Call& call) {
    ++call.pending;
    if (gate_.Admit(call.context).ok()) return call.stream.SendInitialMetadata(&call.greet);
    call.stream.Finish({grpc::StatusCode::UNAUTHENTICATED, "the job's secret is missing or wrong"},
                       &call.finish);
  }

  void ReadNext(Call& call) {
    ++call.pending;
    call.stream.Read(&call.incoming, &call.read);
  }

  void WriteNext(Call& call) {
    if (!call.outbox.empty()) {
      ++call.pending;
      call.stream.Write(*call.outbox.front(), &call.write);
    } else if (call.closing) {
      ++call.pending;
      call.stream.Finish(grpc::Status::OK, &call.finish);
    }
  }

  const Access access_;
  const Options options_;
  Gate gate_;
  std::string address_;
  std::string credentials_file_;
  bool owns_credentials_file_ = false;
  v1::Coordinator::AsyncService service_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::unique_ptr<grpc::Server> server_;
  std::thread thread_;

  mutable std::mutex mutex_;  // Guards what follows.
  std::condition_variable changed_;
  AwakeTimer clock_;
  // Set once the port is known.
  std::unique_ptr<Job> job_;
  std::unique_ptr<TraceFile> trace_;
  std::map<CallId, std::unique_ptr<Call>> calls_;
  CallId next_id_ = 0;
  bool stopping_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<CoordinatorServer>> CoordinatorServer::Start(
    const Options& options) {
  if (options.workers < 1 || options.workers > kMaxWorkers) {
    return BadInput("a job has from 1 to ", kMaxWorkers, " workers, not ", options.workers);
  }
  if (options.min_workers < 1 || options.min_workers > options.workers) {
    return BadInput("--min-workers is ", options.min_workers, ": give a number from 1 to the ",
                    options.workers, " of --workers");
  }
  ASSIGN_OR_RETURN(const Endpoint address, CheckListenAddress(options.address));
  Access access{.tls = !options.insecure && !address.loopback(), .heartbeat = options.heartbeat};
  ASSIGN_OR_RETURN(access.credentials, FindCredentials(options.credentials, address));
  std::unique_ptr<GrpcCoordinator> server;
  const PortRange ports = address.port != 0 ? PortRange{address.port, address.port} : options.ports;
  RETURN_IF_ERROR(ListenWithin(address.ip, ports, [&](int port) {
    server = std::make_unique<GrpcCoordinator>(options, access);
    return server->Bind({address.ip, port});
  }));
  RETURN_IF_ERROR(server->Open());
  return std::unique_ptr<CoordinatorServer>(std::move(server));
}

}  // namespace peertrain::server
