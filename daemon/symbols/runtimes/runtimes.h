#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "daemon/base/backoff.h"
#include "daemon/base/token_bucket.h"
#include "daemon/helper/client/file_reader.h"
#include "daemon/kernel/perf/process_events.h"
#include "daemon/kernel/sampling/raw_samples.h"
#include "daemon/kernel/sampling/script_maps.h"
#include "daemon/model/bounds.h"
#include "daemon/model/health.h"
#include "daemon/model/language.h"
#include "daemon/symbols/runtimes/script_codes.h"

namespace kheat::user {

// Knows the processes that have a language runtime, and what their script frames stand for. It
// treats every runtime alike:
//
// 1. The parser recognises a runtime in a file, and notes its facts in the file's index.
// 2. RuntimeSearch finds that file in a process that is sampled.
// 3. The parser attaches: it turns the facts into a layout for that process, which the BPF walker
//    gets. From then on the process's stacks have script frames.
// 4. The walker sends each code object that it meets for the first time.
// 5. The parser reads the object, if it still has the walker's stamp. The description is kept under
//    the id that the frames have, so it outlasts the object and names no later tenant.
// 6. A description is dropped when it has been idle for long, and all of them when the process
// ends.
//
// The process is only ever read. Each reading costs a parser's process, so objects are read in
// batches. UserStacks owns this, and calls it on the collector's thread. Nothing blocks.
class Runtimes {
 public:
  // The reader's callbacks refer to this object, so it must not run them after this is gone.
  Runtimes(FileReader& reader, ScriptWalker& walker, std::set<Language> turned_off)
      : reader_(reader), walker_(walker), turned_off_(std::move(turned_off)) {}

  bool knows(const ProcessKey& process) const { return instances_.contains(key_of(process)); }
  void found(const ProcessKey& process, const RuntimeFile& file, std::uint64_t load_bias,
             MonoTime now);
  void apply(const ProcessEvent& event);

  // Call it when the walker has requests, after the reader's callbacks, and at the time that it
  // returns, which may be MonoTime::max().
  MonoTime work(MonoTime now);

  // Has whatever the stack's script frames lack read without delay.
  void prepare(const RawStack& stack, MonoTime now);
  // What a script frame of the process stands for. Empty if that is not known.
  KnownCode::Lines lines_of(const ProcessKey& process, std::uint64_t frame) const;
  // The bound that keeps the process from having script frames at all.
  std::optional<Bound> why_native(const ProcessKey& process) const;

  // Once per window.
  void trim(MonoTime now);
  void report(Health& health) const;

 private:
  enum class Stage : std::uint8_t { attaching, attached, refused, turned_off };

  struct Code {
    std::shared_ptr<const KnownCode> known;  // null while it is awaited, or if it cannot be read
    MonoTime last_used{};
    bool is_awaited = true;
    std::uint8_t failures = 0;
  };

  struct Instance {
    ProcessKey process;
    AttachRuntime request;
    std::string version;
    Stage stage = Stage::attaching;
    std::string state;  // the parser's
    MonoTime met{};
    MonoTime last_used{};
    Backoff pause;  // before the next request
    unsigned failures = 0;
    bool is_busy = false;    // a request is on its way
    bool is_urgent = false;  // a closed window waits for `unread`
    bool has_ended = false;
    std::vector<script_request> unread;
    boost::unordered_flat_map<std::uint64_t, Code> codes;  // by id
  };
  using InstancePtr = std::shared_ptr<Instance>;

  static std::uint64_t key_of(const ProcessKey& process);

  void take_requests(MonoTime now);
  MonoTime ask_if_due(const InstancePtr& instance, MonoTime now);
  void on_attached(Instance& instance, const Reply& reply);
  void on_read(Instance& instance, std::vector<script_request> asked, Reply reply);
  bool give_to_walker(const Instance& instance, const std::string& layout);
  void refuse(Instance& instance, const std::string& reason);
  void drop(std::uint64_t key);
  void drop_codes(MonoTime used_by);
  std::size_t bytes() const;

  FileReader& reader_;
  ScriptWalker& walker_;
  std::set<Language> turned_off_;
  boost::unordered_flat_map<std::uint64_t, InstancePtr> instances_;
  std::multimap<std::uint32_t, std::uint64_t> keys_;  // by pid
  std::set<std::uint64_t> waiting_;                   // the keys that have something to ask
  ScriptCodes codes_;
  std::size_t entries_ = 0;  // in all instances' `codes`
  TokenBucket readings_{50 * kMillisecond, 400};
  MonoTime now_{};
  MonoTime swept_{};
  std::map<Language, std::string> last_refusals_;
  std::uint64_t requests_ = 0;
  std::uint64_t read_ = 0;
  std::uint64_t unreadable_ = 0;
};

}  // namespace kheat::user
