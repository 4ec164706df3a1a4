#include "daemon/model/table.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace kheat {
namespace {

constexpr int kBucketBits = 3;
constexpr int kBucketsPerOctave = 1 << kBucketBits;

double middle_of_bucket(int bucket) {
  const int shift = std::max(bucket / kBucketsPerOctave - 1, 0);
  const double first = bucket - shift * kBucketsPerOctave;
  return shift == 0 ? first : std::ldexp(first + 0.5, shift);
}

}  // namespace

void Amounts::add(const Amounts& other) {
  if (other.count > 0) smallest = count == 0 ? other.smallest : std::min(smallest, other.smallest);
  largest = std::max(largest, other.largest);
  count += other.count;
  total += other.total;
  auto at = histogram.begin();
  for (const auto& bucket : other.histogram) {
    while (at != histogram.end() && at->first < bucket.first) ++at;
    if (at != histogram.end() && at->first == bucket.first) {
      at->second += bucket.second;
    } else {
      at = histogram.insert(at, bucket);
    }
  }
}

std::uint16_t bucket_of(std::int64_t amount) {
  const auto value = static_cast<std::uint64_t>(std::max<std::int64_t>(amount, 0));
  const auto shift = std::bit_width(value >> (kBucketBits + 1U));
  return static_cast<std::uint16_t>(shift * kBucketsPerOctave + (value >> shift));
}

Amounts amounts_of(std::int64_t amount) {
  return {1, amount, amount, amount, {{bucket_of(amount), 1}}};
}

std::int64_t quantile(const Amounts& amounts, double share) {
  double left = std::ceil(share * static_cast<double>(amounts.count));
  if (left >= static_cast<double>(amounts.count)) return amounts.largest;
  for (const auto& [bucket, count] : amounts.histogram) {
    left -= static_cast<double>(count);
    if (left > 0) continue;
    const double middle = middle_of_bucket(bucket);
    if (middle >= static_cast<double>(amounts.largest)) break;
    return std::max(static_cast<std::int64_t>(middle), amounts.smallest);
  }
  return amounts.largest;
}

std::uint64_t MeasureTable::occurrences() const {
  std::uint64_t count = 0;
  for (const TableRow& row : rows) count += row.amounts.count;
  return count;
}

}  // namespace kheat
