#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

// The CPUs that the operator has isolated with nohz_full. `root` is put before each path.
namespace kheat {

// Fixed at boot. In rising order.
std::vector<unsigned> isolated_cpus(const std::string& root);

// Keeps the calling thread, and the threads and programs that it starts later, off these CPUs. A
// thread that was allowed on no others is moved to the others.
void keep_off_cpus(const std::vector<unsigned>& cpus);

// A number that changes when a CPU goes offline and comes back, as in a suspend. Finding it does
// not disturb that CPU. 0 if it is not known.
std::uint64_t incarnation_of_cpu(const std::string& root, unsigned cpu);

// Adds the CPU on which each thread of a process runs, or last ran.
void add_cpus_of_process(const std::string& root, std::uint32_t pid, std::set<unsigned>& cpus);

}  // namespace kheat
