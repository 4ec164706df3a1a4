#include "daemon/symbols/code/lister.h"

#include <poll.h>

#include <memory>
#include <optional>
#include <utility>

#include "daemon/symbols/user/child_process.h"
#include "daemon/symbols/user/wire.h"

namespace kheat::code {
namespace {

// The child gives up sooner, unless a file system holds it.
constexpr Nanos kLongestListing = 40 * kSecond;
constexpr int kPollMilliseconds = 100;

Listing failed_listing(const std::string& reason, std::string fix = {}) {
  return {.note = "Its code cannot be listed: " + reason + ".", .fix = std::move(fix)};
}

Listing listing_in(const user::Reply& reply) {
  if (const auto* failed = std::get_if<user::Failed>(&reply)) return failed_listing(failed->reason);
  const auto* listed = std::get_if<user::CodeListed>(&reply);
  auto listing = listed != nullptr ? user::from_wire<Listing>(listed->listing) : std::nullopt;
  return listing ? std::move(*listing) : failed_listing("the child's answer makes no sense");
}

Listing ask_child(std::optional<user::ChildProcess>& child, const ListingJob& job,
                  const std::function<bool()>& cancelled) {
  if (!child) child.emplace();
  child->work(mono_now());  // restarts one that has failed
  // The child keeps `take` if it meets an obstacle.
  const auto listing = std::make_shared<std::optional<Listing>>();
  const auto take = [listing](const user::Reply& reply, const Descriptors& /*unused*/) {
    *listing = listing_in(reply);
  };
  const bool asked = child->ask(user::ListCode{user::to_wire(job)}, {}, take);
  const MonoTime deadline = mono_now() + kLongestListing;
  while (asked && !*listing && !child->obstacle() && mono_now() < deadline &&
         !(cancelled && cancelled())) {
    pollfd readable{child->fd(), POLLIN};
    ::poll(&readable, 1, kPollMilliseconds);
    child->work(mono_now());
  }
  if (const auto obstacle = child->obstacle()) {
    return failed_listing(obstacle->reason, obstacle->fix_as_sentence());
  }
  if (*listing) return std::move(**listing);
  child.reset();
  return failed_listing("the child did not answer in time");
}

}  // namespace

ListFunction lister_for(const Caller& caller, std::function<bool()> cancelled) {
  return [caller, cancelled = std::move(cancelled),
          child = std::make_shared<std::optional<user::ChildProcess>>()](ListingJob job) {
    job.caller = caller;
    return ask_child(*child, job, cancelled);
  };
}

}  // namespace kheat::code
