#include "daemon/helper/client/lister.h"

#include <memory>
#include <utility>
#include <variant>

#include "daemon/helper/client/blocking_helper.h"

namespace kheat::code {
namespace {

// Why there is no answer.
struct NoAnswer {
  std::string reason;
  std::string fix;
};

template <typename Answer>
std::variant<Answer, NoAnswer> ask_helper(user::BlockingHelper& helper, user::Request request,
                                          const std::function<bool()>& cancelled) {
  user::Reply reply = helper.ask(std::move(request), cancelled).reply;
  if (const auto obstacle = helper.obstacle()) {
    return NoAnswer{obstacle->reason, obstacle->fix_as_sentence()};
  }
  if (auto* answer = std::get_if<Answer>(&reply)) return std::move(*answer);
  return NoAnswer{user::reason_in(reply)};
}

}  // namespace

ListFunction lister_for(const Caller& caller, std::function<bool()> cancelled) {
  return [caller, cancelled = std::move(cancelled),
          helper = std::make_shared<user::BlockingHelper>()](ListingJob job) -> Listing {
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
          helper = std::make_shared<user::BlockingHelper>()](LocatingJob job) -> Locations {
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
