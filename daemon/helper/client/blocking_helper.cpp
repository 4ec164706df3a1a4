#include "daemon/helper/client/blocking_helper.h"

#include <poll.h>

#include <memory>
#include <utility>
#include <variant>

namespace kheat::user {
namespace {

// The helper gives up sooner, unless a file system holds it.
constexpr Nanos kLongestBlockingWait = 40 * kSecond;
constexpr int kPollMilliseconds = 100;

}  // namespace

BlockingHelper::Answer BlockingHelper::ask(Request request,
                                           const std::function<bool()>& cancelled) {
  if (!helper_) helper_.emplace();
  helper_->work(mono_now());  // restarts one that has failed
  // Shared, since after an obstacle the HelperProcess still holds `take` when this returns.
  const auto answer = std::make_shared<std::optional<Answer>>();
  const auto take = [answer](Reply reply, Descriptors descriptors) {
    *answer = Answer{std::move(reply), std::move(descriptors)};
  };
  const bool asked = helper_->ask(std::move(request), {}, take);
  const MonoTime deadline = mono_now() + kLongestBlockingWait;
  while (asked && !*answer && !obstacle() && mono_now() < deadline && !(cancelled && cancelled())) {
    pollfd readable{helper_->fd(), POLLIN};
    ::poll(&readable, 1, kPollMilliseconds);
    helper_->work(mono_now());
  }
  if (const auto in_the_way = obstacle()) return {Failed{in_the_way->reason}};
  if (*answer) return std::move(**answer);
  helper_.reset();
  return {Failed{"the child did not answer in time"}};
}

std::string reason_in(const Reply& reply) {
  const auto* failed = std::get_if<Failed>(&reply);
  return failed != nullptr ? failed->reason : "the child's answer makes no sense";
}

}  // namespace kheat::user
