#pragma once

#include <sys/types.h>

#include <vector>

#include "launch/keeper.h"

namespace peertrain::server {

// The keeper's side of keeper.h. From `socket` it reads orders, and to it it writes each WorkerEnd.
// `pipes` are the ends to write to. Returns when no descendant is left, and none is to start.
void RunKeeper(const Plan& plan, Descriptor socket, std::vector<OutputPipes> pipes);

// Empty once the launcher has gone, or wants everything killed.
std::string ReceiveOrder(int socket);
void SendEnd(int socket, const WorkerEnd& end);

// Every process that /proc lists.
std::vector<pid_t> AllProcesses();

}  // namespace peertrain::server
