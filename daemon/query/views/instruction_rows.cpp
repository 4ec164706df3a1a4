#include "daemon/query/views/instruction_rows.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "common/text.h"
#include "daemon/query/engine/coverage_tally.h"
#include "daemon/query/engine/limit.h"

namespace kheat {
namespace {

bool is_padding(const code::Instruction& instruction) {
  const std::string& text = instruction.text;
  return text == "int3" || text.starts_with("nop") || text == "add byte ptr [rax], al" ||
         text == "addb %al, (%rax)";
}

// Kernel symbols reach up to the next one, over the padding between them.
std::size_t count_without_padding(const std::vector<code::Instruction>& instructions,
                                  const BodySamples& samples) {
  const std::int64_t last_hit = samples.by_offset.empty() ? -1 : samples.by_offset.rbegin()->first;
  std::size_t count = instructions.size();
  while (count > 0 && is_padding(instructions[count - 1]) &&
         instructions[count - 1].offset > last_hit) {
    --count;
  }
  return count;
}

v1::InstructionRow& add_row(const std::string& text, const Weight& weight,
                            v1::AnnotateAnswer& answer) {
  v1::InstructionRow& row = *answer.add_rows();
  row.set_instruction(valid_utf8(text));
  row.set_samples(weight.samples);
  row.set_cores(cores_of(weight.value, answer.coverage()));
  row.set_version(static_cast<std::uint32_t>(answer.versions_size() - 1));
  return row;
}

void add_line(const code::SourceLine& line, v1::InstructionRow& row, v1::AnnotateAnswer& answer) {
  row.set_file(valid_utf8(line.file));
  row.set_line(line.line);
  for (const std::string& function : line.inlined) row.add_inlined(valid_utf8(function));
  v1::SourceRow& source = *answer.add_source();
  source.set_file(row.file());
  source.set_line(row.line());
  source.set_samples(row.samples());
  source.set_cores(row.cores());
  if (!line.inlined.empty()) source.set_inlined(*row.inlined().rbegin());
  if (!line.text.empty()) source.set_text(valid_utf8(line.text));
}

void merge_source_rows(v1::AnnotateAnswer& answer) {
  std::map<std::pair<std::string, std::uint32_t>, v1::SourceRow> lines;
  for (const v1::SourceRow& row : answer.source()) {
    const auto [entry, is_new] = lines.try_emplace({row.file(), row.line()}, row);
    if (is_new) continue;
    entry->second.set_samples(entry->second.samples() + row.samples());
    entry->second.set_cores(entry->second.cores() + row.cores());
  }
  answer.clear_source();
  for (auto& entry : lines) *answer.add_source() = std::move(entry.second);
}

// How much each row deserves a place: its own samples, or a share of a neighbour's that falls off
// with distance. So a hot loop keeps its context before a stray sample is shown.
std::vector<double> interest_in_rows(const v1::AnnotateAnswer& answer) {
  constexpr double kFallOff = 0.4;
  const auto count = static_cast<std::size_t>(answer.rows_size());
  std::vector<double> interest(count);
  for (const bool forwards : {true, false}) {
    double near = 0;
    for (std::size_t step = 0; step < count; ++step) {
      const std::size_t i = forwards ? step : count - 1 - step;
      near = std::max(near * kFallOff, answer.rows(static_cast<int>(i)).cores());
      interest[i] = std::max(interest[i], near);
    }
  }
  return interest;
}

// Half of the places go to the hottest rows, whatever their neighbours deserve.
std::vector<bool> choose_rows(const v1::AnnotateAnswer& answer, std::uint32_t limit) {
  constexpr std::uint32_t kFewestHotRows = 10;
  const std::vector<double> interest = interest_in_rows(answer);
  const auto cores_at = [&](int row) { return answer.rows(row).cores(); };
  std::vector<int> order(interest.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](int a, int b) { return cores_at(a) > cores_at(b); });
  const auto hot_end = std::partition_point(
      order.begin(), order.begin() + std::min(limit, std::max(kFewestHotRows, limit / 2)),
      [&](int row) { return cores_at(row) > 0; });
  std::stable_sort(hot_end, order.end(), [&](int a, int b) { return interest[a] > interest[b]; });
  std::vector<bool> chosen(order.size());
  for (std::uint32_t i = 0; i < limit; ++i) chosen[order[i]] = true;
  return chosen;
}

}  // namespace

void add_instruction_rows(const BodySamples& samples, const code::Listing& listing,
                          v1::AnnotateAnswer& answer) {
  std::set<std::int64_t> targets;
  for (const code::Instruction& each : listing.instructions) targets.insert(each.jumps_to);

  auto hit = samples.by_offset.begin();
  const auto add_hits_before = [&](std::int64_t end) {
    for (; hit != samples.by_offset.end() && hit->first < end; ++hit) {
      add_row(hit->first < 0 ? "[entry stub]" : "[no code]", hit->second, answer)
          .set_offset(hit->first);
    }
  };
  const code::LineTable& table = listing.table;
  for (std::size_t i = 0, count = count_without_padding(listing.instructions, samples); i < count;
       ++i) {
    const code::Instruction& instruction = listing.instructions[i];
    add_hits_before(instruction.offset);
    Weight weight;
    const std::int64_t end = std::int64_t{instruction.offset} + instruction.size;
    for (; hit != samples.by_offset.end() && hit->first < end; ++hit) weight += hit->second;

    v1::InstructionRow& row = add_row(instruction.text, weight, answer);
    row.set_offset(instruction.offset);
    row.set_jump_target(targets.contains(instruction.offset));
    if (instruction.jumps_to >= 0) {
      row.set_jumps_to(static_cast<std::uint32_t>(instruction.jumps_to));
    }
    if (i < table.of_instruction.size() && table.of_instruction[i] < table.lines.size()) {
      add_line(table.lines[table.of_instruction[i]], row, answer);
    }
  }
  add_hits_before(INT64_MAX);
  if (!samples.unplaced.empty()) add_row("[place not kept]", samples.unplaced, answer);
}

void add_script_rows(const FunctionSamples& samples, const SourcePlace& place, std::uint32_t limit,
                     v1::AnnotateAnswer& answer) {
  answer.set_file(std::string(place.file));
  answer.set_line(place.first_line);
  answer.add_versions()->set_self(samples.all.samples);
  Weight charged;
  for (const auto& [number, line] : samples.lines) {
    charged += line.charged;
    if (number == 0) continue;
    v1::SourceRow& source = *answer.add_source();
    source.set_file(answer.file());
    source.set_line(number);
    source.set_samples(line.self.samples);
    source.set_cores(cores_of(line.self.value, answer.coverage()));
    source.set_charged(line.charged.samples);
    source.set_charged_cores(cores_of(line.charged.value, answer.coverage()));
  }
  answer.set_charged(charged.samples);
  answer.set_charged_cores(cores_of(charged.value, answer.coverage()));

  std::vector<std::pair<std::uint32_t, LineSamples>> kept(samples.lines.begin(),
                                                          samples.lines.end());
  answer.set_omitted(keep_first(kept, limit, [](const auto& a, const auto& b) {
    return a.second.charged.value > b.second.charged.value;
  }));
  std::sort(kept.begin(), kept.end(),
            [](const auto& a, const auto& b) { return a.first < b.first; });
  for (const auto& [number, line] : kept) {
    v1::InstructionRow& row = add_row(number == 0 ? "[line not known]" : "", line.self, answer);
    row.set_file(answer.file());
    row.set_line(number);
  }
}

void finish_instruction_rows(std::uint32_t limit, v1::AnnotateAnswer& answer) {
  merge_source_rows(answer);
  const auto count = static_cast<std::uint32_t>(answer.rows_size());
  if (limit == 0 || count <= limit) return;
  const std::vector<bool> chosen = choose_rows(answer, limit);
  google::protobuf::RepeatedPtrField<v1::InstructionRow> all;
  all.Swap(answer.mutable_rows());
  std::uint32_t skipped = 0;
  for (int i = 0; i < all.size(); ++i) {
    if (i > 0 && all[i].version() != all[i - 1].version()) skipped = 0;
    if (!chosen[i]) {
      ++skipped;
      continue;
    }
    *answer.add_rows() = all[i];
    answer.mutable_rows()->rbegin()->set_skipped(std::exchange(skipped, 0));
  }
  answer.set_omitted(count - limit);
}

}  // namespace kheat
