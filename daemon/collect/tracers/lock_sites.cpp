#include "daemon/collect/tracers/lock_sites.h"

#include <array>

#include "bpf/tracers/locks.h"

namespace kheat {

bool waiter_spins(std::uint32_t contention_flags) {
  return (contention_flags & (CONTENTION_SPIN | CONTENTION_MUTEX)) == CONTENTION_SPIN;
}

std::string kind_of_lock(std::uint32_t contention_flags) {
  const auto has = [&](contention_flag flag) { return (contention_flags & flag) != 0; };
  if (has(CONTENTION_MUTEX)) return "mutex";
  if (!has(CONTENTION_READ) && !has(CONTENTION_WRITE)) {
    if (has(CONTENTION_RT)) return "rt-mutex";
    return has(CONTENTION_SPIN) ? "spinlock" : "semaphore";
  }
  const std::string access = has(CONTENTION_WRITE) ? ":W" : ":R";
  if (has(CONTENTION_RT)) return "rwlock-rt" + access;
  if (has(CONTENTION_PER_CPU)) return "pcpu-sem" + access;
  return (has(CONTENTION_SPIN) ? "rwlock" : "rwsem") + access;
}

std::string name_of_static_lock(std::string_view symbol) {
  const std::size_t plus = symbol.find("+0x");
  const std::size_t slash = symbol.find('/', plus);
  if (slash == std::string_view::npos) return {};
  if (symbol.substr(plus, slash - plus) == "+0x0") return std::string(symbol.substr(0, plus));
  // The kernel gives the nearest symbol below. The core kernel lists all of its variables or none,
  // but a module may list only its functions, or be stripped.
  return symbol.ends_with(']') ? "" : std::string(symbol.substr(0, slash));
}

std::string_view name_of_known_lock(std::uint32_t known) {
  constexpr std::array<std::string_view, KNOWN_LOCKS> kNames{
      "",        "mmap_lock", "page_table_lock", "siglock",      "file_lock",
      "i_rwsem", "i_lock",    "i_pages",         "i_mmap_rwsem", "zone_lock"};
  return known < kNames.size() ? kNames[known] : "";
}

}  // namespace kheat
