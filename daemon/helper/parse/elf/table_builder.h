#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "bpf/unwind/table_format.h"

namespace kheat::user {

// Packs rows into the layout of bpf/unwind/table_format.h.
class TableBuilder {
 public:
  TableBuilder();

  // The rule holds from this file offset on. A row at the last row's offset replaces it, and one
  // before it is ignored. Throws Error if the code spans more than 4 GiB.
  void add(std::uint64_t file_offset, const unwind_rule& rule);

  std::uint64_t rows() const { return rows_.size(); }
  std::string finish() const;

 private:
  using RuleBits = std::pair<std::uint64_t, std::uint64_t>;
  struct HashRule {
    std::size_t operator()(const RuleBits& bits) const {
      return bits.first * 1000003 ^ bits.second;
    }
  };

  std::uint32_t number_of(const unwind_rule& rule);

  std::uint64_t first_bucket_ = 0;
  std::uint64_t last_offset_ = 0;
  std::vector<std::uint32_t> buckets_;
  std::vector<std::uint32_t> rows_{0};
  std::vector<unwind_rule> rules_;
  boost::unordered_flat_map<RuleBits, std::uint32_t, HashRule> numbers_;
};

}  // namespace kheat::user
