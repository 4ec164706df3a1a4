#include "daemon/kernel/tracing/late_stacks.h"

#include <array>
#include <bit>

namespace kheat {
namespace {

// A wait that ends between the flip of the tables and the listing is in neither, but in the next
// drain.
constexpr unsigned kMostDrainsUnused = 2;

void append_words(std::span<const std::uint64_t> words, std::vector<std::uint64_t>& to) {
  to.insert(to.end(), words.begin(), words.end());
}

}  // namespace

void LateStacks::add(std::span<const std::uint64_t> records) {
  while (const auto head = record_in<sleeper_stack>(records)) {
    records = records.subspan(kWordsIn<sleeper_stack>);
    if (head->depth > records.size()) return;
    const auto frames = records.first(head->depth);
    stacks_[{head->tid, head->since}] = {head->user, {frames.begin(), frames.end()}};
    records = records.subspan(head->depth);
  }
}

// Appends the wait_site that `words` start with, and its frames. Returns how many words it had, or
// 0 if it is cut short.
std::size_t LateStacks::append_site(std::span<const std::uint64_t> words,
                                    std::vector<std::uint64_t>& to) {
  auto site = record_in<wait_site>(words);
  if (!site) return 0;
  const std::size_t size = kWordsIn<wait_site> + site->kernel_depth + site->user_depth;
  if (size > words.size()) return 0;
  const auto late = stacks_.find({site->thread.tid, site->sleeper_since});
  if (late == stacks_.end()) {
    append_words(words.first(size), to);
    return size;
  }
  Stack& stack = late->second;
  stack.drains_unused = 0;
  site->user = stack.summary;
  site->user_depth = static_cast<std::uint16_t>(stack.frames.size());
  append_words(std::bit_cast<std::array<std::uint64_t, kWordsIn<wait_site>>>(*site), to);
  append_words(words.subspan(kWordsIn<wait_site>, site->kernel_depth), to);
  append_words(stack.frames, to);
  return size;
}

void LateStacks::complete(TraceDrain& drain) {
  if (stacks_.empty()) return;
  for (auto& [wait, stack] : stacks_) ++stack.drains_unused;
  for (TraceSite& site : drain.sites) {
    std::vector<std::uint64_t> words;
    if (append_site(site.words, words) != 0) site.words = std::move(words);
  }

  constexpr std::size_t kHead = kWordsIn<ongoing_wait> - kWordsIn<wait_site>;
  std::vector<std::uint64_t> listing;
  for (std::span<const std::uint64_t> rest = drain.listing; rest.size() > kHead;) {
    append_words(rest.first(kHead), listing);
    const std::size_t size = append_site(rest.subspan(kHead), listing);
    if (size == 0) break;
    rest = rest.subspan(kHead + size);
  }
  drain.listing = std::move(listing);
  std::erase_if(stacks_,
                [](const auto& each) { return each.second.drains_unused > kMostDrainsUnused; });
}

}  // namespace kheat
