#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/server_builder.h>

#include <memory>
#include <string>

#include "transport/access.h"

namespace peertrain {

// Both ends ping, and end a connection's calls once the other has been silent for
// `access.heartbeat`: a server at most an eighth later, and a caller, which gRPC lets ping only
// once a second, at most a second later. Pings are answered only while some thread of the process
// waits on a gRPC queue or call. Every call also needs what call_proof.h has.

// A connection of its own to `address`, which ignores proxy variables and reconnects quickly.
std::shared_ptr<grpc::Channel> OpenChannel(const std::string& address, const Access& access);

// Listens on `address`, refusing a port that is in use. Once the server has started, `port` holds
// the port, or 0 when it could not be bound.
void Listen(grpc::ServerBuilder& builder, const std::string& address, const Access& access,
            int* port);

}  // namespace peertrain
