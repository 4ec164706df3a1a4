#include "daemon/kernel/events/counter_spec.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <limits>

#include "common/error.h"
#include "common/event_names.h"
#include "common/text.h"
#include "daemon/base/files.h"
#include "daemon/kernel/cpus.h"
#include "daemon/kernel/perf/perf_calls.h"

namespace kheat {
namespace {

// Periods are fixed, since a hardware event with a frequency turns the tick back on for every
// nohz_full CPU. They are prime, so that they do not fall into step with a loop.
constexpr std::uint64_t kPeriodOfWork = 2'000'003;
constexpr std::uint64_t kPeriodOfMisses = 50'021;
constexpr std::uint64_t kPeriodOfAnyOther = 500'009;
// With fewer, a counter that runs like cycles would leave its CPU time for little but interrupts.
constexpr std::uint64_t kShortestPeriod = 1000;
constexpr std::uint64_t kShortestPeriodOfClock = 20'000;

std::string pmu_folder(const std::string& root, std::string_view pmu) {
  return fmt::format("{}/sys/bus/event_source/devices/{}/", root, pmu);
}

// The other PMUs count for a whole socket or device, and cannot say which code ran.
std::vector<std::string> processor_pmus(const std::string& root) {
  std::vector<std::string> pmus = list_directory(pmu_folder(root, ""));
  std::erase_if(pmus, [&](const std::string& pmu) {
    return pmu != "cpu" && !path_exists(pmu_folder(root, pmu) + "cpus");
  });
  std::ranges::sort(pmus);
  return pmus;
}

// Files with a dot hold an event's unit or scale.
std::vector<std::string> events_of_pmu(const std::string& root, const std::string& pmu) {
  std::vector<std::string> names = list_directory(pmu_folder(root, pmu) + "events");
  std::erase_if(names, [](const std::string& name) { return name.find('.') != std::string::npos; });
  std::ranges::sort(names);
  return names;
}

std::uint64_t usual_period(const perf_event_attr& attributes) {
  const std::string name = name_of_event({attributes.type, attributes.config});
  if (name.ends_with("-clock")) return kPeriodOfWork;
  if (attributes.type == PERF_TYPE_SOFTWARE) return 1;
  if (attributes.type == PERF_TYPE_RAW || name.empty()) return kPeriodOfAnyOther;
  const bool is_rare = name.ends_with("-misses") || name.starts_with("LLC-") ||
                       name.starts_with("node-") || name == "cache-references";
  return is_rare ? kPeriodOfMisses : kPeriodOfWork;
}

class SpecReader {
 public:
  SpecReader(const std::string& root, std::string_view name) : root_(root), name_(name) {}

  std::optional<CounterSpec> read() {
    const auto [event, modifiers] = split_event_name(name_);
    const std::vector<std::string_view> parts = split(event, '/');
    const bool has_terms = parts.size() == 3 && parts[2].empty();
    if ((parts.size() != 1 && !has_terms) || !start_with(parts[0], has_terms)) return std::nullopt;
    if (has_terms) add_terms(parts[1]);
    add_modifiers(modifiers);
    perf_event_attr& attributes = spec_.attributes;
    if (attributes.sample_period == 0) attributes.sample_period = usual_period(attributes);
    const std::uint64_t shortest =
        attributes.type == PERF_TYPE_SOFTWARE ? kShortestPeriodOfClock : kShortestPeriod;
    if (spec_.interrupts() && attributes.sample_period < shortest) {
      throw wrong(fmt::format("its period must be at least {}", shortest));
    }
    attributes.read_format = kPerfCountFormat;
    attributes.disabled = 1;
    // Where KVM hands the PMU to guests, an event that counts in them stops them from starting.
    attributes.exclude_guest = 1;
    if (pmu_type_ && attributes.type != *pmu_type_) {
      attributes.config |= std::uint64_t{*pmu_type_} << PERF_PMU_TYPE_SHIFT;
    }
    return spec_;
  }

 private:
  UsageError wrong(const std::string& cause, const std::string& fix = {}) const {
    return UsageError(fmt::format("cannot use the event {}", in_quotes(name_)), cause, fix);
  }

  void set_code(EventCode code) {
    spec_.attributes.type = code.type;
    spec_.attributes.config = code.config;
  }

  void choose_pmu(const std::string& pmu) {
    pmu_ = pmu;
    const std::string folder = pmu_folder(root_, pmu);
    pmu_type_ = spec_.attributes.type = read_number(folder + "type").value_or(PERF_TYPE_RAW);
    if (const auto cpus = read_file(folder + "cpus")) spec_.cpus = parse_cpu_list(*cpus);
  }

  bool pmu_has(const std::string& pmu, std::string_view event) const {
    return std::ranges::count(events_of_pmu(root_, pmu), lower_case(event)) != 0;
  }

  bool start_with(std::string_view word, bool has_terms) {
    if (const auto code = code_of_event(word)) {
      set_code(*code);
      return true;
    }
    std::vector<std::string> pmus = processor_pmus(root_);
    if (has_terms && std::ranges::count(pmus, word) != 0) {
      choose_pmu(std::string(word));
      return true;
    }
    if (has_terms && std::ranges::count(list_directory(pmu_folder(root_, "")), word) != 0) {
      throw wrong(fmt::format("{} cannot say which code ran", word), "count it with perf stat");
    }
    std::erase_if(pmus, [&](const std::string& pmu) { return !pmu_has(pmu, word); });
    if (pmus.size() > 1) {
      throw wrong(fmt::format("each of {} has one", fmt::join(pmus, " and ")),
                  fmt::format("name one, as in {}/{}/", pmus.front(), word));
    }
    if (pmus.empty()) return false;
    choose_pmu(pmus.front());
    add_terms(word);
    return true;
  }

  // NOLINTNEXTLINE(misc-no-recursion): a named event's own terms name no event
  void add_terms(std::string_view terms, bool may_name_event = true) {
    for (const std::string_view term : split(trim(terms), ',')) {
      const std::size_t equals = term.find('=');
      if (equals != std::string_view::npos) {
        set_term(trim(term.substr(0, equals)), value_of(trim(term.substr(equals + 1))));
      } else if (may_name_event && !pmu_.empty() && pmu_has(pmu_, term)) {
        const std::string file = pmu_folder(root_, pmu_) + "events/" + lower_case(term);
        add_terms(read_file(file).value_or(""), false);
      } else if (const auto code = pmu_.empty() ? std::nullopt : code_of_event(term)) {
        set_code({code->type == PERF_TYPE_RAW ? *pmu_type_ : code->type, code->config});
        // A processor with one kind of core takes no PMU in a generic event.
        if (spec_.cpus.empty()) pmu_type_.reset();
      } else if (!term.empty()) {
        set_term(trim(term), 1);
      }
    }
  }

  std::uint64_t value_of(std::string_view text) const {
    const bool is_hex = lower_case(text).starts_with("0x");
    const auto value = parse_integer<std::uint64_t>(text.substr(is_hex ? 2 : 0), is_hex ? 16 : 10);
    if (!value) throw wrong(fmt::format("{} is not a number", in_quotes(text)));
    return *value;
  }

  __u64* field_named(std::string_view name) {
    if (name == "config") return &spec_.attributes.config;
    if (name == "config1") return &spec_.attributes.config1;
    return name == "config2" ? &spec_.attributes.config2 : nullptr;
  }

  void set_term(std::string_view term, std::uint64_t value) {
    if (term == "period") {
      if (value == 0 || value > std::numeric_limits<std::uint32_t>::max()) {
        throw wrong("its period must be from 1 to 4294967295");
      }
      spec_.attributes.sample_period = value;
      return;
    }
    if (__u64* whole = pmu_.empty() ? nullptr : field_named(term)) {
      *whole = value;
      return;
    }
    const std::string folder = pmu_folder(root_, pmu_) + "format/";
    std::vector<std::string> terms =
        pmu_.empty() ? std::vector<std::string>{} : list_directory(folder);
    if (std::ranges::count(terms, term) == 0) {
      terms.emplace_back("period");
      std::ranges::sort(terms);
      throw wrong(fmt::format("it has no term {}", in_quotes(term)),
                  fmt::format("use one of {}", fmt::join(terms, ", ")));
    }
    // Such as "config:0-7,32-35": bits are listed as CPUs are.
    const std::string format = read_file(folder + std::string(term)).value_or("");
    const std::vector<std::string_view> parts = split(format, ':');
    __u64* field = field_named(parts.front());
    if (field == nullptr) throw wrong(fmt::format("kheat cannot set {}", in_quotes(term)));
    for (const unsigned bit : parse_cpu_list(parts.back())) {
      *field = (*field & ~(1ULL << bit % 64)) | (value & 1U) << bit % 64;
      value >>= 1U;
    }
    if (value != 0) throw wrong(fmt::format("the value of {} is too large", in_quotes(term)));
  }

  void add_modifiers(std::string_view modifiers) {
    const auto has = [&](char letter) { return modifiers.find(letter) != std::string_view::npos; };
    // P asks for what precision there is, and H for the host alone.
    const std::size_t other = modifiers.find_first_not_of("ukPH");
    if (other != std::string_view::npos) {
      throw wrong(fmt::format("kheat has no modifier {}", modifiers[other]),
                  "leave it out; u and k choose user or kernel code");
    }
    spec_.attributes.exclude_user = has('k') && !has('u') ? 1 : 0;
    spec_.attributes.exclude_kernel = has('u') && !has('k') ? 1 : 0;
    spec_.attributes.exclude_hv = has('u') || has('k') ? 1 : 0;
  }

  const std::string& root_;
  std::string_view name_;
  std::string pmu_;
  std::optional<std::uint32_t> pmu_type_;
  CounterSpec spec_;
};

}  // namespace

bool CounterSpec::interrupts() const {
  return attributes.type != PERF_TYPE_SOFTWARE || attributes.config <= PERF_COUNT_SW_TASK_CLOCK;
}

perf_event_attr CounterSpec::attributes_on(const std::string& root, unsigned cpu) const {
  perf_event_attr own = attributes;
  const std::uint32_t pmu =
      own.type != PERF_TYPE_SOFTWARE && cpus.empty() ? hybrid_pmu_of(root, cpu) : 0;
  if (pmu != 0 && own.type == PERF_TYPE_RAW) {
    own.type = pmu;
  } else {
    own.config |= std::uint64_t{pmu} << PERF_PMU_TYPE_SHIFT;
  }
  return own;
}

std::optional<CounterSpec> find_counter(const std::string& root, std::string_view name) {
  return SpecReader(root, name).read();
}

std::vector<std::string> named_pmu_events(const std::string& root) {
  std::vector<std::string> names;
  for (const std::string& pmu : processor_pmus(root)) {
    for (const std::string& event : events_of_pmu(root, pmu)) {
      names.push_back(fmt::format("{}/{}/", pmu, event));
    }
  }
  return names;
}

}  // namespace kheat
