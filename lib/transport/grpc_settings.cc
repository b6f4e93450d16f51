#include "transport/grpc_settings.h"

#include <grpc/grpc.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/security/server_credentials.h>

#include <algorithm>
#include <limits>
#include <mutex>

#include "absl/synchronization/mutex.h"
#include "transport/credentials.h"
#include "transport/endpoint.h"

namespace peertrain {
namespace {

constexpr int kMaxMessageBytes = 256 << 20;

// A handshake takes several round trips and some arithmetic, whatever the heartbeat.
constexpr int kLeastHandshakeMs = 1000;
constexpr int kPingsPerHeartbeat = 8;

int HeartbeatMs(const Access& access) {
  // gRPC takes the largest int for "never".
  return static_cast<int>(std::clamp<int64_t>(access.heartbeat.count(), kPingsPerHeartbeat,
                                              std::numeric_limits<int>::max() - 1));
}

// Pings between all pairs would soon cost more than the training. A silent worker is found by the
// coordinator, and a cut pair by the data that it fails to deliver.
int PingIntervalMs(const Access& access) {
  constexpr int kPingedInFull = 3;
  const int64_t interval = int64_t{HeartbeatMs(access)} / kPingsPerHeartbeat *
                           std::max(access.connections, kPingedInFull) / kPingedInFull;
  return static_cast<int>(std::min<int64_t>(interval, std::numeric_limits<int>::max() - 1));
}

int HandshakeMs(const Access& access) {
  const int64_t limit =
      std::max(HeartbeatMs(access), kLeastHandshakeMs) + CrowdAllowance(access.connections).count();
  return static_cast<int>(std::min<int64_t>(limit, std::numeric_limits<int>::max() - 1));
}

void PrepareProcess() {
  // Debian builds Abseil with this debugging aid on, and gRPC pays for it at every lock.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  // This is never undone. gRPC would otherwise shut down with its last object, which can take 10 s
  // after a write to a full socket.
  grpc_init();
}

// Large frames keep a message in one piece, and the protocol's credit is what bounds memory. gRPC's
// probing of the link stays on: only it widens the connection's window, and without it every
// message of 256 KiB waits for a round trip.
template <typename Set>
void SetSharedArguments(const Access& access, Set set) {
  static std::once_flag prepared;
  std::call_once(prepared, PrepareProcess);
  set(GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, kMaxMessageBytes);
  set(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 64 << 20);
  set(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 4 << 20);
  set(GRPC_ARG_ENABLE_CHANNELZ, 0);

  set(GRPC_ARG_KEEPALIVE_TIME_MS, PingIntervalMs(access));
  // gRPC also gives this to the kernel, which covers a ping that is stuck behind unsent data.
  set(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, HeartbeatMs(access));
  // Newer gRPC has this second limit, of a minute unless it is set.
  set("grpc.http2.ping_timeout_ms", HeartbeatMs(access));
  set(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  set(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  set(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 0);
  set(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
}

std::shared_ptr<grpc::ServerCredentials> MutualTls(const Credentials& job) {
  grpc::SslServerCredentialsOptions options(
      GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = job.certificate;
  options.pem_key_cert_pairs = {{job.private_key, job.certificate}};
  return grpc::SslServerCredentials(options);
}

}  // namespace

std::shared_ptr<grpc::Channel> OpenChannel(const std::string& address, const Access& access) {
  grpc::ChannelArguments arguments;
  SetSharedArguments(access, [&](const char* name, int value) { arguments.SetInt(name, value); });
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 500);
  // Despite its name, this is how long an attempt to connect may take.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, HandshakeMs(access));
  const absl::StatusOr<Endpoint> endpoint = Resolve(address);
  // For "localhost" gRPC would try [::1] too, where a stranger could listen and pass a proof on.
  // Its own resolver also asks DNS about names in /etc/hosts, and waits seconds if none answers.
  const std::string target =
      endpoint.ok() ? (endpoint->is_ipv6() ? "ipv6:" : "ipv4:") + endpoint->Dialable().ToString()
                    : address;
  if (!access.tls) {
    return grpc::CreateCustomChannel(target, grpc::InsecureChannelCredentials(), arguments);
  }
  const Credentials& job = *access.credentials;
  arguments.SetSslTargetNameOverride(kCertifiedName);
  return grpc::CreateCustomChannel(target,
                                   grpc::SslCredentials({.pem_root_certs = job.certificate,
                                                         .pem_private_key = job.private_key,
                                                         .pem_cert_chain = job.certificate}),
                                   arguments);
}

void Listen(grpc::ServerBuilder& builder, const std::string& address, const Access& access,
            int* port) {
  SetSharedArguments(access,
                     [&](const char* name, int value) { builder.AddChannelArgument(name, value); });
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, HandshakeMs(access));
  // This one takes IPv4 too, and falls back to it.
  const bool everywhere = HostOf(address) == kEveryAddress;
  builder.AddListeningPort(
      everywhere ? JoinHostAndPort("::", PortOf(address)) : address,
      access.tls ? MutualTls(*access.credentials) : grpc::InsecureServerCredentials(), port);
}

}  // namespace peertrain
