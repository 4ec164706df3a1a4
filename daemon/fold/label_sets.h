#pragma once

#include <cstddef>
#include <vector>

#include "daemon/fold/coarsener.h"
#include "daemon/model/window.h"

// Folding for profile stores, whose limits are hard, and which make a series of each set of labels.
// A row's labels are all of its key but the stack. Unlike fold.h, this may take the module from a
// light row. No row's weight, context or subsystem is ever changed, and none is dropped.
namespace kheat {

// Any rows can be folded to this many.
inline constexpr std::size_t kFewestLabelSets = 200;

// Leaves at most `cap` sets of labels. Light sets lose their thread and pid, then their system
// call, their process and their cgroup. They lose their module only if modules alone fill half of
// the cap. Returns whether it has folded.
bool fold_label_sets(std::vector<Row>& rows, std::size_t cap, Coarsener& coarsener);

// Leaves at most `cap` rows, or else one for each set of labels. It changes only stacks: all lose
// their offsets, and then light ones their callers, their leaf and their outline. Returns whether
// it has folded.
bool fold_within_label_sets(std::vector<Row>& rows, std::size_t cap, Coarsener& coarsener);

}  // namespace kheat
