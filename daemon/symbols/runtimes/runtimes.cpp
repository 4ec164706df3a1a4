#include "daemon/symbols/runtimes/runtimes.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "common/error.h"
#include "common/text.h"

namespace kheat::user {
namespace {

static_assert(RUNTIME_PYTHON == static_cast<int>(Language::python));
static_assert(RUNTIME_JAVA == static_cast<int>(Language::java));
static_assert(RUNTIME_JAVASCRIPT == static_cast<int>(Language::javascript));

constexpr std::size_t kMostInstances = 4096;
constexpr std::size_t kMostUnread = 4096;
constexpr std::size_t kMostObjectsInARequest = 1024;
constexpr std::size_t kMostScriptBytes = 64U << 20U;
// Beyond this for each process, idle descriptions go sooner. A compiler leaves many behind.
constexpr std::size_t kUsualScriptBytes = 6U << 20U;
constexpr std::size_t kBytesOfAnEntry = 64;

constexpr Backoff::Pace kAttachPace{.first = 10 * kMillisecond, .longest = 5 * kSecond};
constexpr unsigned kMostFailures = 14;  // half a minute
// A young process meets new code all the time, and may soon be gone. An old one can wait for the
// window's end. So the pause between readings is this fraction of its age.
constexpr int kAgePerPause = 16;
constexpr Nanos kShortestReadingPause = 5 * kMillisecond;

constexpr Nanos kScriptSweepPeriod = 5 * kSecond;
constexpr Nanos kIdleCodeTime = 10 * kMinute;
// A reading can fall into a collection of garbage. An object that is met again is still alive, and
// is read again at once, this many times in all. After that it rests.
constexpr unsigned kQuickReadings = 4;
constexpr Nanos kUnreadableCodeTime = 5 * kSecond;
constexpr Nanos kEndedProcessTime = 3 * kSecond;
// The record of a process's end can be lost.
constexpr Nanos kIdleInstanceTime = 24 * 60 * kMinute;

std::uint64_t id_of_script_frame(std::uint64_t frame) {
  return frame >> SCRIPT_POSITION_BITS & ((1ULL << SCRIPT_ID_BITS) - 1);
}

}  // namespace

std::uint64_t Runtimes::key_of(const ProcessKey& process) {
  return script_process_key(process.pid, process.exec_id, ns_of(process.started));
}

void Runtimes::found(const ProcessKey& process, const RuntimeFile& file, std::uint64_t load_bias,
                     MonoTime now) {
  const Language language{file.language};
  if (knows(process) || instances_.size() >= kMostInstances || name_of(language).empty()) return;
  const auto instance = std::make_shared<Instance>(
      Instance{.process = process,
               .request = {process.pid, file.language, file.facts, load_bias},
               .version = file.version,
               .met = now,
               .last_used = now});
  instances_[key_of(process)] = instance;
  keys_.emplace(process.pid, key_of(process));
  if (turned_off_.contains(language)) {
    instance->stage = Stage::turned_off;
  } else if (!file.refusal.empty()) {
    refuse(*instance, file.refusal);
  } else {
    waiting_.insert(key_of(process));
    ask_if_due(instance, now);
  }
}

void Runtimes::apply(const ProcessEvent& event) {
  const bool exits = std::holds_alternative<Exited>(event.what) && event.pid == event.tid;
  if (keys_.empty() || (!exits && !std::holds_alternative<Execed>(event.what))) return;
  for (auto [key, end] = keys_.equal_range(event.pid); key != end; ++key) {
    Instance& instance = *instances_.at(key->second);
    if (instance.met > event.time) continue;
    instance.has_ended = true;
    instance.last_used = std::max(instance.last_used, event.time);
  }
}

void Runtimes::take_requests(MonoTime now) {
  for (const script_request& request : walker_.take_requests()) {
    ++requests_;
    const auto found = instances_.find(request.process);
    if (found == instances_.end() || found->second->unread.size() >= kMostUnread ||
        bytes() >= kMostScriptBytes) {
      continue;
    }
    Instance& instance = *found->second;
    const auto [entry, is_new] = instance.codes.try_emplace(request.id, Code{.last_used = now});
    Code& code = entry->second;
    if (!is_new && (code.known || code.is_awaited || code.failures >= kQuickReadings)) continue;
    code.is_awaited = true;
    entries_ += is_new ? 1 : 0;
    instance.unread.push_back(request);
    waiting_.insert(request.process);
  }
}

MonoTime Runtimes::work(MonoTime now) {
  now_ = now;
  take_requests(now);
  MonoTime due = MonoTime::max();
  for (const std::uint64_t key : std::vector(waiting_.begin(), waiting_.end())) {
    due = std::min(due, ask_if_due(instances_.at(key), now));
  }
  return due;
}

// Returns when to call it again, unless a reply comes first.
MonoTime Runtimes::ask_if_due(const InstancePtr& instance, MonoTime now) {
  if (instance->is_busy) return MonoTime::max();
  const bool is_attached = instance->stage == Stage::attached;
  const bool has_question =
      is_attached ? !instance->unread.empty() : instance->stage == Stage::attaching;
  if (!has_question || instance->has_ended) {
    waiting_.erase(key_of(instance->process));
    instance->is_urgent = false;
    return MonoTime::max();
  }
  if (!instance->is_urgent && !instance->pause.allows(now)) return instance->pause.until();
  if (!readings_.take(now)) return readings_.due();

  if (!is_attached) {
    instance->pause.fail(now, kAttachPace);
    instance->is_busy = reader_.ask(instance->request, {},
                                    [this, instance](const Reply& reply, const Descriptors&) {
                                      on_attached(*instance, reply);
                                    });
    return instance->is_busy ? MonoTime::max() : instance->pause.until();
  }
  std::vector<script_request>& unread = instance->unread;
  const auto first = unread.end() - std::min<std::ptrdiff_t>(unread.size(), kMostObjectsInARequest);
  const std::vector asked(first, unread.end());
  ReadScripts request{instance->process.pid, instance->request.language, instance->state};
  for (const script_request& one : asked) request.objects.push_back(one.object);
  const Nanos pause =
      std::clamp<Nanos>((now - instance->met) / kAgePerPause, kShortestReadingPause, 2 * kSecond);
  instance->pause.fail(now, {pause, pause});
  instance->is_busy =
      reader_.ask(std::move(request), {}, [this, instance, asked](Reply reply, const Descriptors&) {
        on_read(*instance, asked, std::move(reply));
      });
  if (instance->is_busy) unread.erase(first, unread.end());
  instance->is_urgent = instance->is_urgent && instance->is_busy && !unread.empty();
  return instance->is_busy ? MonoTime::max() : instance->pause.until();
}

void Runtimes::refuse(Instance& instance, const std::string& reason) {
  instance.stage = Stage::refused;
  last_refusals_[Language{instance.request.language}] =
      printable(fmt::format("process {} ({}) has native frames only: {}", instance.process.pid,
                            instance.version, reason));
}

void Runtimes::on_attached(Instance& instance, const Reply& reply) {
  instance.is_busy = false;
  const auto current = instances_.find(key_of(instance.process));
  if (current == instances_.end() || current->second.get() != &instance) return;
  const auto* attached = std::get_if<RuntimeAttached>(&reply);
  const auto* failed = std::get_if<Failed>(&reply);
  if (attached != nullptr && !attached->refusal.empty()) return refuse(instance, attached->refusal);
  if (attached == nullptr || attached->layout.empty()) {
    if (failed != nullptr && failed->is_gone) {
      instance.has_ended = true;
    } else if (failed != nullptr && failed->is_denied) {
      refuse(instance, failed->reason);
    } else if (++instance.failures >= kMostFailures) {
      refuse(instance, failed != nullptr ? failed->reason : "it does not finish starting");
    }
    return;
  }
  try {
    if (!give_to_walker(instance, attached->layout)) {
      return refuse(instance, "too many processes with a runtime are busy");
    }
  } catch (const Error& error) {
    return refuse(instance, fmt::format("{}: {}", error.what(), error.cause()));
  }
  instance.stage = Stage::attached;
  instance.state = attached->state;
  instance.pause = {};
}

// In a full bucket, the process that has gone unsampled longest makes room.
bool Runtimes::give_to_walker(const Instance& instance, const std::string& layout) {
  const std::uint64_t key = key_of(instance.process);
  const auto runtime = static_cast<script_runtime>(instance.request.language);
  if (walker_.attach(key, runtime, layout)) return true;
  std::pair oldest{now_ - kEndedProcessTime, key};
  for (const auto& [other, held] : instances_) {
    if (held->stage != Stage::attached) continue;
    if (SCRIPT_PROCESS_BUCKET(other) != SCRIPT_PROCESS_BUCKET(key)) continue;
    oldest = std::min(oldest, std::pair(held->last_used, other));
  }
  if (oldest.second == key) return false;
  drop(oldest.second);
  return walker_.attach(key, runtime, layout);
}

void Runtimes::on_read(Instance& instance, std::vector<script_request> asked, Reply reply) {
  instance.is_busy = false;
  auto* read = std::get_if<ScriptsRead>(&reply);
  if (read != nullptr && !read->state.empty() && read->state.size() <= kLargestRuntimeState) {
    instance.state = std::move(read->state);
  }
  for (std::size_t i = 0; i < asked.size(); ++i) {
    const auto code = instance.codes.find(asked[i].id);
    if (code == instance.codes.end()) continue;
    if (read != nullptr && !read->codes.empty() && i >= read->codes.size()) {
      instance.unread.push_back(asked[i]);
      continue;
    }
    const bool is_answered = read != nullptr && i < read->codes.size();
    Code& entry = code->second;
    entry.known = is_answered ? codes_.intern(std::move(read->codes[i])) : nullptr;
    entry.last_used = now_;
    entry.is_awaited = false;
    ++(entry.known ? read_ : unreadable_);
    if (!entry.known && ++entry.failures < kQuickReadings) walker_.forget(asked[i].id);
  }
}

void Runtimes::prepare(const RawStack& stack, MonoTime now) {
  if (instances_.empty()) return;
  const auto found = instances_.find(key_of(stack.process));
  if (found == instances_.end()) return;
  const InstancePtr& instance = found->second;
  instance->last_used = now;
  if (!stack.may_have_script_frames()) return;
  for (const std::uint64_t frame : stack.user) {
    if (is_script_frame(frame) == 0 || frame == STACK_GAP) continue;
    const std::uint64_t id = id_of_script_frame(frame);
    if (!instance->codes.contains(id)) take_requests(now);
    const auto code = instance->codes.find(id);
    if (code == instance->codes.end()) {
      walker_.forget(id);  // its request was lost, or its description has been dropped
    } else if (code->second.known) {
      code->second.last_used = now;
    } else if (code->second.is_awaited && !instance->unread.empty()) {
      instance->is_urgent = true;
    }
  }
  if (instance->is_urgent) ask_if_due(instance, now);
}

KnownCode::Lines Runtimes::lines_of(const ProcessKey& process, std::uint64_t frame) const {
  const auto instance = instances_.find(key_of(process));
  if (instance == instances_.end()) return {};
  const auto code = instance->second->codes.find(id_of_script_frame(frame));
  if (code == instance->second->codes.end() || !code->second.known) return {};
  return code->second.known->at(frame & SCRIPT_NO_POSITION);
}

std::optional<Bound> Runtimes::why_native(const ProcessKey& process) const {
  if (last_refusals_.empty()) return std::nullopt;
  const auto instance = instances_.find(key_of(process));
  if (instance == instances_.end() || instance->second->stage != Stage::refused) {
    return std::nullopt;
  }
  return Bound::runtime_refused;
}

void Runtimes::drop(std::uint64_t key) {
  const InstancePtr instance = instances_.at(key);
  walker_.detach(key);
  for (const auto& code : instance->codes) walker_.forget(code.first);
  entries_ -= instance->codes.size();
  instance->codes.clear();
  auto own = keys_.lower_bound(instance->process.pid);
  while (own->second != key) ++own;
  keys_.erase(own);
  waiting_.erase(key);
  instances_.erase(key);
}

void Runtimes::drop_codes(MonoTime used_by) {
  for (const auto& instance : instances_) {
    entries_ -= boost::unordered::erase_if(instance.second->codes, [&](const auto& entry) {
      const Code& code = entry.second;
      const bool is_kept =
          code.is_awaited || code.last_used > (code.known ? used_by : now_ - kUnreadableCodeTime);
      if (!is_kept) walker_.forget(entry.first);
      return !is_kept;
    });
  }
  codes_.sweep();
}

std::size_t Runtimes::bytes() const { return codes_.bytes() + entries_ * kBytesOfAnEntry; }

void Runtimes::trim(MonoTime now) {
  now_ = std::max(now_, now);
  if (now - swept_ < kScriptSweepPeriod) return;
  swept_ = now;
  const bool is_crowded = instances_.size() > kMostInstances / 4 * 3;
  std::vector<std::uint64_t> idle;
  for (const auto& [key, instance] : instances_) {
    const Nanos keep = is_crowded ? kMinute : kIdleInstanceTime;
    if (now - instance->last_used > (instance->has_ended ? kEndedProcessTime : keep)) {
      idle.push_back(key);
    }
  }
  for (const std::uint64_t key : idle) drop(key);
  const std::size_t room =
      std::min(kMostScriptBytes / 4 * 3, instances_.size() * kUsualScriptBytes);
  Nanos keep = kIdleCodeTime;
  do {
    drop_codes(now - keep);
    keep /= 4;
  } while (bytes() > room && keep > kSecond);
}

void Runtimes::report(Health& health) const {
  const auto is_attached = [](const auto& entry) { return entry.second->stage == Stage::attached; };
  health.counters["runtimes.processes"] =
      std::count_if(instances_.begin(), instances_.end(), is_attached);
  health.counters["runtimes.requests"] = requests_;
  health.counters["runtimes.objects_read"] = read_;
  health.counters["runtimes.objects_unreadable"] = unreadable_;
  health.counters["runtimes.bytes"] = bytes();
  for (const Language language : kScriptLanguages) {
    FeatureState feature{.name = fmt::format("{}_frames", name_of(language))};
    if (turned_off_.contains(language)) {
      feature.on = false;
      feature.reason = "turned off in the configuration";
      feature.fix = fmt::format("set {} = true in [user_stacks]", name_of(language));
    } else if (const auto refusal = last_refusals_.find(language);
               refusal != last_refusals_.end()) {
      feature.reason = "last problem: " + refusal->second;
    }
    health.features.push_back(std::move(feature));
  }
}

}  // namespace kheat::user
