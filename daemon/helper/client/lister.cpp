#include "daemon/helper/client/lister.h"

#include <poll.h>

#include <memory>
#include <optional>
#include <utility>

#include "daemon/helper/client/helper_process.h"

namespace kheat::code {
namespace {

// The helper gives up sooner, unless a file system holds it.
constexpr Nanos kLongestListing = 40 * kSecond;
constexpr int kPollMilliseconds = 100;

Listing failed_listing(const std::string& reason, std::string fix = {}) {
  return {.note = "Its code cannot be listed: " + reason + ".", .fix = std::move(fix)};
}

Listing listing_in(user::Reply reply) {
  if (auto* listed = std::get_if<user::CodeListed>(&reply)) return std::move(listed->listing);
  const auto* failed = std::get_if<user::Failed>(&reply);
  return failed_listing(failed != nullptr ? failed->reason : "the child's answer makes no sense");
}

Listing ask_helper(std::optional<user::HelperProcess>& helper, ListingJob job,
                   const std::function<bool()>& cancelled) {
  if (!helper) helper.emplace();
  helper->work(mono_now());  // restarts one that has failed
  // Shared, since after an obstacle the HelperProcess still holds `take` when this returns.
  const auto listing = std::make_shared<std::optional<Listing>>();
  const auto take = [listing](user::Reply reply, const Descriptors& /*unused*/) {
    *listing = listing_in(std::move(reply));
  };
  const bool asked = helper->ask(user::ListCode{std::move(job)}, {}, take);
  const MonoTime deadline = mono_now() + kLongestListing;
  while (asked && !*listing && !helper->obstacle() && mono_now() < deadline &&
         !(cancelled && cancelled())) {
    pollfd readable{helper->fd(), POLLIN};
    ::poll(&readable, 1, kPollMilliseconds);
    helper->work(mono_now());
  }
  if (const auto obstacle = helper->obstacle()) {
    return failed_listing(obstacle->reason, obstacle->fix_as_sentence());
  }
  if (*listing) return std::move(**listing);
  helper.reset();
  return failed_listing("the child did not answer in time");
}

}  // namespace

ListFunction lister_for(const Caller& caller, std::function<bool()> cancelled) {
  return [caller, cancelled = std::move(cancelled),
          helper = std::make_shared<std::optional<user::HelperProcess>>()](ListingJob job) {
    job.caller = caller;
    return ask_helper(*helper, std::move(job), cancelled);
  };
}

}  // namespace kheat::code
