#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/server_builder.h>

#include <memory>
#include <string>

namespace peertrain {

// A connection of its own to `address`, which ignores proxy variables and reconnects quickly.
std::shared_ptr<grpc::Channel> OpenChannel(const std::string& address);

// Listens on `address`, refusing a port that is in use. Once the server has started, `port` holds
// the port, or 0 when it could not be bound.
void Listen(grpc::ServerBuilder& builder, const std::string& address, int* port);

}  // namespace peertrain
