#pragma once

namespace peertrain {

// While any of these lives, SIGTERM and SIGINT only set CaughtSignal(). A second SIGINT ends the
// process, but SIGTERM often comes twice: from a scheduler, and from the launcher. One that the
// process ignores stays ignored.
class SignalCatcher {
 public:
  SignalCatcher();
  ~SignalCatcher();
  SignalCatcher(const SignalCatcher&) = delete;
  SignalCatcher& operator=(const SignalCatcher&) = delete;
};

}  // namespace peertrain
