#include "daemon/helper/parse/elf/table_builder.h"

#include <array>
#include <bit>

#include "common/error.h"

namespace kheat::user {
namespace {

constexpr std::uint32_t kRuleMask = (1U << UNWIND_RULE_BITS) - 1;
constexpr std::uint64_t kMostBuckets = (std::uint64_t{4} << 30U) >> UNWIND_BUCKET_BITS;

// Returns the cell after them.
template <typename Item>
std::uint32_t append_cells(std::string& table, const std::vector<Item>& items) {
  table.append(reinterpret_cast<const char*>(items.data()), items.size() * sizeof(Item));
  table.resize((table.size() + 7) / 8 * 8);
  return static_cast<std::uint32_t>(table.size() / 8);
}

}  // namespace

TableBuilder::TableBuilder() { number_of(unwind_rule{}); }

std::uint32_t TableBuilder::number_of(const unwind_rule& rule) {
  const auto bits = std::bit_cast<std::array<std::uint64_t, 2>>(rule);
  const auto entry = numbers_.try_emplace({bits[0], bits[1]}, rules_.size());
  if (entry.second) rules_.push_back(rule);
  if (rules_.size() > kRuleMask) throw Error("it has too many kinds of stack frame");
  return entry.first->second;
}

void TableBuilder::add(std::uint64_t file_offset, const unwind_rule& rule) {
  if (file_offset < last_offset_) return;
  const std::uint64_t bucket = file_offset >> UNWIND_BUCKET_BITS;
  if (buckets_.empty()) first_bucket_ = bucket;
  if (bucket - first_bucket_ >= kMostBuckets) throw Error("its code spans more than 4 GiB");
  if (buckets_.size() <= bucket - first_bucket_) {
    buckets_.resize(bucket - first_bucket_ + 1, rows());
  }
  last_offset_ = file_offset;

  const auto place = static_cast<std::uint32_t>(file_offset << UNWIND_RULE_BITS);
  if (rows() > buckets_.back() && (rows_.back() & ~kRuleMask) == place) rows_.pop_back();
  const std::uint32_t number = number_of(rule);
  if ((rows_.back() & kRuleMask) != number) rows_.push_back(place | number);
}

std::string TableBuilder::finish() const {
  std::vector<std::uint32_t> buckets = buckets_;
  buckets.push_back(rows());
  std::string table(sizeof(unwind_header), '\0');
  table.reserve((buckets.size() + rows() + 6) * 4 + rules_.size() * sizeof(unwind_rule));
  unwind_header header{.first_bucket = static_cast<__u32>(first_bucket_),
                       .buckets = static_cast<__u32>(buckets_.size())};
  header.rows_at = append_cells(table, buckets);
  header.rules_at = append_cells(table, rows_);
  append_cells(table, rules_);
  table.replace(0, sizeof header, reinterpret_cast<const char*>(&header), sizeof header);
  return table;
}

}  // namespace kheat::user
