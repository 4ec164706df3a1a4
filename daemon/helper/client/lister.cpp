#include "daemon/helper/client/lister.h"

#include <poll.h>

#include <memory>
#include <optional>
#include <utility>
#include <variant>

#include "daemon/helper/client/helper_process.h"

namespace kheat::code {
namespace {

// The helper gives up sooner, unless a file system holds it.
constexpr Nanos kLongestListing = 40 * kSecond;
constexpr int kPollMilliseconds = 100;

// Why there is no answer.
struct NoAnswer {
  std::string reason;
  std::string fix;
};

using LazyHelper = std::optional<user::HelperProcess>;

template <typename Answer>
std::variant<Answer, NoAnswer> ask_helper(LazyHelper& helper, user::Request request,
                                          const std::function<bool()>& cancelled) {
  if (!helper) helper.emplace();
  helper->work(mono_now());  // restarts one that has failed
  // Shared, since after an obstacle the HelperProcess still holds `take` when this returns.
  const auto reply = std::make_shared<std::optional<user::Reply>>();
  const auto take = [reply](user::Reply given, const Descriptors& /*unused*/) {
    *reply = std::move(given);
  };
  const bool asked = helper->ask(std::move(request), {}, take);
  const MonoTime deadline = mono_now() + kLongestListing;
  while (asked && !*reply && !helper->obstacle() && mono_now() < deadline &&
         !(cancelled && cancelled())) {
    pollfd readable{helper->fd(), POLLIN};
    ::poll(&readable, 1, kPollMilliseconds);
    helper->work(mono_now());
  }
  if (const auto obstacle = helper->obstacle()) {
    return NoAnswer{obstacle->reason, obstacle->fix_as_sentence()};
  }
  if (!*reply) {
    helper.reset();
    return NoAnswer{"the child did not answer in time"};
  }
  if (auto* answer = std::get_if<Answer>(&**reply)) return std::move(*answer);
  const auto* failed = std::get_if<user::Failed>(&**reply);
  return NoAnswer{failed != nullptr ? failed->reason : "the child's answer makes no sense"};
}

}  // namespace

ListFunction lister_for(const Caller& caller, std::function<bool()> cancelled) {
  return [caller, cancelled = std::move(cancelled),
          helper = std::make_shared<LazyHelper>()](ListingJob job) -> Listing {
    job.caller = caller;
    auto answer = ask_helper<user::CodeListed>(*helper, user::ListCode{std::move(job)}, cancelled);
    if (const auto* none = std::get_if<NoAnswer>(&answer)) {
      return {.note = "Its code cannot be listed: " + none->reason + ".", .fix = none->fix};
    }
    return std::move(std::get<user::CodeListed>(answer).listing);
  };
}

LocateFunction locator_for(const Caller& caller, std::function<bool()> cancelled) {
  return [caller, cancelled = std::move(cancelled),
          helper = std::make_shared<LazyHelper>()](LocatingJob job) -> Locations {
    job.image.caller = caller;
    auto answer =
        ask_helper<user::CodeLocated>(*helper, user::LocateCode{std::move(job)}, cancelled);
    if (const auto* none = std::get_if<NoAnswer>(&answer)) {
      return {.problem = none->reason, .fix = none->fix};
    }
    return std::move(std::get<user::CodeLocated>(answer).locations);
  };
}

}  // namespace kheat::code
