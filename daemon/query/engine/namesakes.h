#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "daemon/model/catalog.h"

namespace kheat {

// Counts the symbols that share a name: static functions, overloads, and a C++ function's cold
// parts. They lie at different offsets in one build. A function that moves between builds, or is
// loaded again, is still one. One thread.
class Namesakes {
 public:
  // The functions given to add() belong to this catalog, which must stay alive.
  void enter(const Catalog& catalog);

  // `name` is a small number for the function's module and name. Returns how many symbols of the
  // function's build are known to have it.
  std::uint32_t add(std::uint32_t name, const Function& function);

 private:
  // The offsets of each name in each build.
  class SymbolOffsets {
   public:
    std::uint32_t add(std::uint32_t name, std::uint32_t build, std::uint64_t offset);

   private:
    struct Location {
      std::uint32_t build = kNone;
      std::uint64_t offset = 0;
    };

    std::vector<Location> first_;  // by name; most have no other
    std::map<std::pair<std::uint32_t, std::uint32_t>, std::set<std::uint64_t>> others_;
  };

  const Catalog* catalog_ = nullptr;
  std::unordered_map<std::string, std::uint32_t> build_numbers_;
  std::vector<std::uint32_t> builds_;  // by image
  SymbolOffsets identified_;
  // A file without a build id may be rebuilt unnoticed, so its offsets count for one catalog only.
  SymbolOffsets unidentified_;
};

}  // namespace kheat
