#include "daemon/store/format/facts_codec.h"

#include "daemon/store/format/block.h"

namespace kheat {

void FactsCodec::write(const HostFacts& facts, ColumnWriter& out) {
  if (facts.size() > room_) throw BlockTooLarge();
  room_ -= facts.size();
  out.number(facts.size());
  last_.resize(facts.size());
  auto last = last_.begin();
  for (const auto& [fact, amount] : facts) {
    if (fact.subject.size() > text_room_) throw BlockTooLarge();
    text_room_ -= fact.subject.size();
    out.number(fact == *last ? 0 : 1);
    if (fact != *last) {
      out.number(static_cast<std::uint64_t>(fact.kind));
      out.text(fact.subject);
    }
    *last++ = fact;
    out.number(amount);
  }
}

HostFacts FactsCodec::read(ColumnReader& in) {
  last_.resize(in.count(in, room_));
  room_ -= last_.size();
  HostFacts facts;
  for (Fact& fact : last_) {
    // Braces evaluate their parts in order.
    if (in.below(2) == 1) fact = {in.open_enum<FactKind>(), in.text()};
    if (fact.subject.size() > text_room_) throw DamagedBlock("its facts have too much text");
    text_room_ -= fact.subject.size();
    facts[fact] = in.number();
  }
  return facts;
}

}  // namespace kheat
