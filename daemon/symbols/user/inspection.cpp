#include "daemon/symbols/user/inspection.h"

#include <poll.h>

#include <optional>
#include <utility>

#include "common/error.h"
#include "daemon/symbols/user/child_process.h"

namespace kheat::user {
namespace {

// Written only while the program starts.
const Inspection* last_inspection = nullptr;

constexpr Nanos kInspectionTime = 40 * kSecond;

}  // namespace

Inspection::Inspection(const char* name, Work work) noexcept
    : name_(name), work_(work), next_(std::exchange(last_inspection, this)) {}

Inspection::Work Inspection::named(std::string_view name) {
  for (const Inspection* each = last_inspection; each != nullptr; each = each->next_) {
    if (name == each->name_) return each->work_;
  }
  return nullptr;
}

std::string Inspection::run(SampledFile file, std::string argument) const {
  const std::string what = "cannot read " + file.path;
  std::optional<Reply> reply;
  ChildProcess child;
  if (!child.ask(InspectFile{name_, std::move(file), std::move(argument)}, {},
                 [&](Reply answer, const Descriptors& /*none*/) { reply = std::move(answer); })) {
    throw Error(what, "this program has no child to read it");
  }
  for (const MonoTime end = mono_now() + kInspectionTime; !reply && mono_now() < end;) {
    pollfd readable{child.fd(), POLLIN};
    ::poll(&readable, 1, -1);  // the child's timer ticks while an answer is awaited
    child.work(mono_now());
  }
  if (!reply) throw Error(what, "its file system does not answer");
  if (auto* inspected = std::get_if<FileInspected>(&*reply)) return std::move(inspected->answer);
  const auto* failed = std::get_if<Failed>(&*reply);
  throw Error(what, failed != nullptr ? failed->reason : "");
}

}  // namespace kheat::user
