#pragma once

#include <gtest/gtest.h>

#include <deque>

#include "daemon/helper/client/file_reader.h"

namespace kheat::user {

// Holds requests until the test answers them.
struct HeldRequests : FileReader {
  bool ask(Request request, Descriptors /*descriptors*/, Done done) override {
    held.emplace_back(std::move(request), std::move(done));
    return true;
  }

  template <typename Expected>
  void answer(Reply reply, Descriptors descriptors = {}) {
    ASSERT_FALSE(held.empty());
    ASSERT_TRUE(std::holds_alternative<Expected>(held.front().first));
    const Done done = std::move(held.front().second);
    held.pop_front();
    done(std::move(reply), std::move(descriptors));
  }

  std::deque<std::pair<Request, Done>> held;
};

}  // namespace kheat::user
