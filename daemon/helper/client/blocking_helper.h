#pragma once

#include <functional>
#include <optional>
#include <string>

#include "daemon/helper/client/helper_process.h"

namespace kheat::user {

// A helper process for a thread that can wait for it. It starts on first use. One thread.
class BlockingHelper {
 public:
  struct Answer {
    Reply reply;
    Descriptors descriptors;
  };

  // Blocks for 40 s at most, or until `cancelled`, which may be empty, returns true. If the helper
  // gives no reply, this makes a Failed one.
  Answer ask(Request request, const std::function<bool()>& cancelled = {});

  std::optional<HelperProcess::Obstacle> obstacle() const {
    return helper_ ? helper_->obstacle() : std::nullopt;
  }

 private:
  std::optional<HelperProcess> helper_;
};

// Why a reply is not the one that was wanted, as a clause.
std::string reason_in(const Reply& reply);

}  // namespace kheat::user
