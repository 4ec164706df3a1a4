#include "daemon/symbols/code/lister.h"

#include <poll.h>

#include <optional>
#include <utility>

#include "daemon/symbols/user/child_process.h"
#include "daemon/symbols/user/wire.h"

namespace kheat::code {
namespace {

// The child gives up sooner, unless a file system holds it.
constexpr Nanos kLongestListing = 40 * kSecond;
constexpr int kPollMilliseconds = 100;

Listing failed_listing(const std::string& reason) {
  return {.note = "Its code cannot be listed: " + reason + "."};
}

Listing listing_in(const user::Reply& reply) {
  if (const auto* failed = std::get_if<user::Failed>(&reply)) return failed_listing(failed->reason);
  const auto* listed = std::get_if<user::CodeListed>(&reply);
  auto listing = listed != nullptr ? user::from_wire<Listing>(listed->listing) : std::nullopt;
  return listing ? std::move(*listing) : failed_listing("the child's answer makes no sense");
}

}  // namespace

Lister::Lister(std::function<bool()> cancelled) : cancelled_(std::move(cancelled)) {}

Lister::~Lister() = default;

Listing Lister::list(const ListingJob& job) {
  if (!child_) child_ = std::make_unique<user::ChildProcess>();
  std::optional<Listing> listing;
  const auto take = [&](const user::Reply& reply, const user::Descriptors& /*unused*/) {
    listing = listing_in(reply);
  };
  if (!child_->ask(user::ListCode{user::to_wire(job)}, {}, take)) {
    return failed_listing("this program cannot start a child");
  }
  const MonoTime deadline = mono_now() + kLongestListing;
  while (!listing && mono_now() < deadline && !(cancelled_ && cancelled_())) {
    pollfd readable{child_->fd(), POLLIN};
    ::poll(&readable, 1, kPollMilliseconds);
    child_->work(mono_now());
  }
  if (listing) return std::move(*listing);
  child_.reset();  // it still holds `take`
  return failed_listing("the child did not answer in time");
}

}  // namespace kheat::code
