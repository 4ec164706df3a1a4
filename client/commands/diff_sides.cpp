#include "client/commands/diff_sides.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>

#include "client/output/recording_output.h"
#include "client/time_spec.h"
#include "common/recording_argument.h"
#include "common/text.h"
#include "kheat/v1/profile.pb.h"
#include "kheat/v1/recording.pb.h"

namespace kheat {
namespace {

// What --before or --after names: a recording, or else a range and hosts of the source.
struct ChosenSide {
  std::string option;
  std::optional<std::string> file;
  std::optional<v1::Range> range;
  std::vector<std::string> hosts;

  bool is_given() const { return file || range || !hosts.empty(); }
};

// What times count back from. It is read once, so that one text means one moment on both sides, and
// only if a side needs it, since that may open the recordings.
class Present {
 public:
  explicit Present(const Invocation& invocation) : invocation_(invocation) {}

  WallTime operator()() {
    if (!now_) now_ = invocation_.now();
    return *now_;
  }

 private:
  const Invocation& invocation_;
  std::optional<WallTime> now_;
};

bool names_recording(const std::string& argument) {
  const std::string text = parse_recording_argument(argument).path;
  struct stat status {};
  if (stat(text.c_str(), &status) == 0) return !S_ISDIR(status.st_mode);
  return text.ends_with(".kheat") || text.starts_with('/') || text.starts_with("./") ||
         text.starts_with("../");
}

bool names_host(Invocation& invocation, const std::string& text) {
  if (!invocation.recorded()) return false;
  v1::TopRequest request;
  request.mutable_range()->set_last_ns(1);
  request.mutable_filter()->add_hosts(valid_utf8(text));
  try {
    invocation.connection().ask<v1::TopAnswer>(request);
    return true;
  } catch (const UsageError&) {
    return false;
  }
}

ChosenSide choose_side(Invocation& invocation, const std::string& option, Present& present) {
  ChosenSide side{.option = option, .hosts = invocation.hosts(option + "-host")};
  if (!invocation.has(option)) return side;
  const std::string text = invocation.value(option);
  // A host that shares its name ends in its file's.
  if (text.find('@') != std::string::npos && side.hosts.empty() && names_host(invocation, text)) {
    side.hosts = {valid_utf8(text)};
    return side;
  }
  if (names_recording(text)) {
    side.file = text;
    return side;
  }
  const WallTime now = present();
  try {
    const Stretch stretch = parse_stretch(text, now);
    side.range.emplace().set_since_unix_ns(ns_of(stretch.from));
    if (stretch.to) side.range->set_until_unix_ns(ns_of(*stretch.to));
  } catch (const UsageError& error) {
    if (!side.hosts.empty() || !names_host(invocation, text)) {
      throw UsageError(fmt::format("{} is neither a file nor a range{}: {}", option,
                                   invocation.recorded() ? " nor a host" : "", error.what()),
                       error.cause(), error.fix());
    }
    side.hosts = {valid_utf8(text)};
  }
  return side;
}

// With no side named, two --host or else two --file are the sides.
void take_pair(const Invocation& invocation, ChosenSide& before, ChosenSide& after) {
  const std::vector<std::string> hosts = invocation.hosts("--host");
  const std::vector<std::string> files = invocation.values("--file");
  if (hosts.size() == 2) {
    before.hosts = {hosts[0]};
    after.hosts = {hosts[1]};
  } else if (files.size() == 2) {
    before.file = files[0];
    after.file = files[1];
  }
}

// Gives each side a range. Two hosts are compared over one time, unless each has its own.
void settle_ranges(Invocation& invocation, ChosenSide& before, ChosenSide& after,
                   Present& present) {
  const bool two_hosts = !before.hosts.empty() && !after.hosts.empty();
  if (invocation.has("--since") || invocation.has("--until")) {
    if (before.range || after.range || !(two_hosts || (before.file && after.file))) {
      throw UsageError("--since and --until are for comparing two hosts or two recordings",
                       "they give both sides one range",
                       "write --before FROM..TO --after FROM..TO");
    }
    // Times count back from the end of the side after.
    if (before.file && after.file) invocation.read_files({*after.file});
    before.range = after.range = invocation.range();
    return;
  }
  if (two_hosts && !(before.range && after.range)) {
    before.range = after.range = before.range ? before.range : after.range;
    return;
  }
  if (!after.range && !after.file) {
    if (!before.range && !before.file) {
      throw UsageError("diff needs a second host", "", "add --after-host NAME");
    }
    after.range.emplace().set_last_ns((10 * kSecond).count());
  }
  // "--before 10m --after 1m" means the nine minutes up to the last one.
  if (!before.range || !after.range || before.range->has_until_unix_ns()) return;
  const WallTime next = after.range->has_since_unix_ns()
                            ? wall_from_ns(after.range->since_unix_ns())
                            : present() - Nanos(after.range->last_ns());
  if (next > wall_from_ns(before.range->since_unix_ns())) {
    before.range->set_until_unix_ns(ns_of(next));
  }
}

// Saves a range of the service in a nameless file, which a private daemon inherits.
std::string borrow_range(Invocation& invocation, const ChosenSide& side, UniqueFd& keep) {
  keep.reset(open("/var/tmp", O_TMPFILE | O_RDWR, 0600));
  if (!keep) keep.reset(memfd_create("recording", 0));
  if (!keep) throw Error("cannot make a temporary file", errno_text(errno));
  std::string path = fmt::format("/proc/self/fd/{}", keep.get());
  RecordingOutput output(path);
  v1::RecordRequest request;
  *request.mutable_range() = side.range.value_or(v1::Range());
  v1::RecordAnswer answer;
  invocation.stream(request, answer, [&] { output.add(answer); });
  if (!output.has_samples()) {
    throw Error("there is nothing to compare in " + side.option,
                "nothing was sampled in that range", "kheat events lists starts, stops and gaps");
  }
  return path;
}

}  // namespace

void set_sides(Invocation& invocation, v1::DiffRequest& request, UniqueFd& borrowed) {
  Present present(invocation);
  ChosenSide before = choose_side(invocation, "--before", present);
  ChosenSide after = choose_side(invocation, "--after", present);
  if (!before.is_given() && !after.is_given()) take_pair(invocation, before, after);
  if (!before.is_given()) {
    throw UsageError("diff needs --before", "",
                     after.hosts.empty() ? "try: kheat diff --before 1h..30m --after 5m"
                                         : "add --before-host NAME");
  }
  settle_ranges(invocation, before, after, present);

  // If either side is a recording, one private daemon replays both.
  std::vector<std::string> files;
  for (auto [side, sent] :
       {std::pair(&before, request.mutable_before()), {&after, request.mutable_after()}}) {
    if (!side->file && (before.file || after.file)) {
      if (invocation.values("--file").size() > 1) {
        throw UsageError("cannot compare a recording with a range of several", "",
                         "give one --file");
      }
      if (invocation.recorded()) {
        files.push_back(invocation.value("--file"));
      } else {
        files.push_back(borrow_range(invocation, *side, borrowed));
        side->range.reset();
      }
    } else if (side->file) {
      files.push_back(*side->file);
    }
    *sent->mutable_range() = side->range.value_or(v1::Range());
    for (const std::string& glob : side->hosts) sent->add_hosts(glob);
    if (!files.empty()) sent->set_recording(static_cast<std::uint32_t>(files.size() - 1));
  }
  if (!files.empty()) invocation.read_files(std::move(files));
}

}  // namespace kheat
