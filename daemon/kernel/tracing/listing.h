#pragma once

#include <cstdint>
#include <vector>

struct bpf_link;

namespace kheat {

// Runs a BPF iterator, and appends what it writes. False if it cannot be read to its end.
bool read_listing(const bpf_link* iterator, std::vector<std::uint64_t>& words);

}  // namespace kheat
