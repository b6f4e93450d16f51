#pragma once

namespace peertrain {

// While any of these lives, the first SIGTERM or SIGINT only sets CaughtSignal(). A second of the
// same kind ends the process. One that the process ignores stays ignored.
class SignalCatcher {
 public:
  SignalCatcher();
  ~SignalCatcher();
  SignalCatcher(const SignalCatcher&) = delete;
  SignalCatcher& operator=(const SignalCatcher&) = delete;
};

}  // namespace peertrain
