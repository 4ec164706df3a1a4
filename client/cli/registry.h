#pragma once

#include <vector>

namespace kheat {

// Lets a file add an entry to a list that no other file has to know about:
//
//   const Registered<Command> kTopCommand{top_command};
//
// Entries are made when the list is read, not before main(). Their order is not defined.
template <typename Entry>
class Registered {
 public:
  explicit Registered(Entry (*make)()) noexcept : make_(make), next_(newest()) { newest() = this; }

  static std::vector<Entry> all() {
    std::vector<Entry> entries;
    for (const Registered* at = newest(); at != nullptr; at = at->next_) {
      entries.push_back(at->make_());
    }
    return entries;
  }

 private:
  static const Registered*& newest() noexcept {
    static const Registered* head = nullptr;
    return head;
  }

  Entry (*make_)();
  const Registered* next_;
};

}  // namespace kheat
