#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "common/text.h"
#include "daemon/model/catalog_builder.h"
#include "daemon/model/charging.h"
#include "daemon/model/work.h"
#include "daemon/query/engine/query_input.h"

namespace kheat {

// Some samples, as a test describes them.
struct Samples {
  // Root first. "f" is in the core kernel, "m/f" in module m, and "app:f" in the user file app.
  // "f@64" starts at that offset, and "f=filesystem:ext4" has that owner. "f|a.py|10|12" is
  // line 12 of a Python function that starts at line 10 of that file. "f@64+5" is 5 bytes into a
  // function of 32, and a user file then has a path.
  std::string stack;
  std::uint64_t count = 1;
  Context context = Context::syscall;
  std::uint32_t pid = 1;
  std::string thread = "worker";
  std::string cgroup = "/";
  std::uint16_t cpu = 0;
};

// An archive of one-second windows at 100 Hz on two CPUs, each with a catalog of its own.
class Past : public Archive {
 public:
  static constexpr WallTime kStart{1'800'000'000 * kSecond};

  std::vector<Event> happened;
  std::vector<LoadedImage> loaded;
  Resolution kept;
  std::string next_build;  // the build id of all code in the windows that are added next

  Window& add(const std::vector<Samples>& all) {
    auto window = std::make_shared<Window>();
    window->start = end_;
    window->end = end_ += kSecond;
    window->covered = kSecond;
    window->frequency = 100;
    window->cpus = {{.cpu = 0, .covered = kSecond}, {.cpu = 1, .covered = kSecond}};
    CatalogBuilder builder;
    for (const Samples& samples : all) {
      window->rows.push_back(row_of(samples, builder));
      window->cpus.at(samples.cpu).received += samples.count;
    }
    window->catalog = builder.finish();
    windows_.push_back(window);
    return *window;
  }

  // A window that frequency = "auto" sampled at this rate.
  Window& add_at(std::uint32_t rate, const std::vector<Samples>& all) {
    Window& window = add(all);
    window.frequency = kUsualFrequency;
    window.rates = {rate, rate};
    for (Row& row : window.rows) row.weight.value = row.weight.value * 100 / rate;
    return window;
  }

  void skip(Nanos gap) { end_ += gap; }

  QueryInput input() const { return input({kStart, end_}); }
  QueryInput input(TimeRange range) const {
    return {*this, range, [this] { return loaded; }, {}};
  }

  std::optional<TimeRange> extent() const override { return TimeRange{kStart, end_}; }
  Resolution resolution(TimeRange /*range*/) const override { return kept; }
  void scan(TimeRange range, const Needs& /*needs*/, const Visit& visit) const override {
    for (const WindowPtr& window : windows_) {
      const WallTime middle = window->start + kSecond / 2;
      if (middle >= range.from && middle < range.to && !visit(window)) return;
    }
  }
  std::vector<Event> events(TimeRange range) const override {
    std::vector<Event> within = happened;
    std::erase_if(within,
                  [&](const Event& e) { return e.time < range.from || e.time >= range.to; });
    return within;
  }
  std::optional<std::string> blob(BlobId /*id*/) const override { return std::nullopt; }

 private:
  FrameId frame_of(std::string_view word, CatalogBuilder& builder) const {
    if (word == kTruncatedName) return builder.marker(word, true);
    if (word.find('|') != std::string_view::npos) return script_frame_of(split(word, '|'), builder);
    const std::size_t plus = word.find('+');
    const auto into = parse_integer<std::uint64_t>(word.substr(plus + 1));
    word = word.substr(0, plus);
    const std::size_t equals = word.find('=');
    const LabelId owner =
        equals != std::string_view::npos ? builder.label(word.substr(equals + 1)) : kNone;
    word = word.substr(0, equals);
    const std::size_t divide = word.find_first_of("/:");
    Image image{ImageKind::vmlinux, true, "vmlinux"};
    if (divide != std::string_view::npos) {
      const bool module = word[divide] == '/';
      image = {module ? ImageKind::module : ImageKind::user, module,
               std::string(word.substr(0, divide))};
    }
    image.build_id = next_build;
    if (into && !image.kernel) image.path = '/' + image.name;
    const std::vector<std::string_view> place = split(word.substr(divide + 1), '@');
    const std::uint64_t offset = parse_integer<std::uint64_t>(place.back()).value_or(0);
    return builder.frame(builder.function({.image = builder.image(image),
                                           .name = std::string(place[0]),
                                           .offset = offset,
                                           .size = into ? 32U : 0U,
                                           .owner = owner}),
                         offset + into.value_or(0));
  }

  static FrameId script_frame_of(const std::vector<std::string_view>& parts,
                                 CatalogBuilder& builder) {
    const Function function{.image = builder.image({ImageKind::user, false, "[python]"}),
                            .name = std::string(parts.at(0)),
                            .offset = parse_integer<std::uint64_t>(parts.at(2)).value_or(0),
                            .file = builder.label(parts.at(1)),
                            .language = Language::python};
    return builder.frame(builder.function(function), 0,
                         parse_integer<std::uint32_t>(parts.at(3)).value_or(0));
  }

  Row row_of(const Samples& samples, CatalogBuilder& builder) const {
    Row row{{.cpu = samples.cpu, .context = samples.context}};
    row.weight = {samples.count,
                  static_cast<std::int64_t>(samples.count) * 10 * kMillisecond.count()};
    for (const std::string_view word : split_words(samples.stack)) {
      row.stack = builder.stack(row.stack, frame_of(word, builder));
    }
    const LabelId name = builder.label(samples.thread);
    row.thread =
        builder.thread({samples.pid, samples.pid, name, name, builder.label(samples.cgroup)});
    row.charged = samples.context == Context::user ? builder.catalog().image_of(row.stack)
                                                   : nearest_owner(builder.catalog(), row.stack);
    if (row.charged == kNone) row.charged = builder.image({ImageKind::vmlinux, true, "vmlinux"});
    row.work = WorkReader(builder).read(row.stack, row.context);
    return row;
  }

  std::vector<WindowPtr> windows_;
  WallTime end_ = kStart;
};

// The row of an answer with this name, or an empty one.
template <typename Answer>
auto row_named(const Answer& answer, std::string_view name) {
  const auto found = std::find_if(answer.rows().begin(), answer.rows().end(),
                                  [&](const auto& row) { return row.name() == name; });
  return found == answer.rows().end() ? std::decay_t<decltype(*found)>{} : *found;
}

template <typename Answer>
std::vector<std::string> row_names(const Answer& answer) {
  std::vector<std::string> names;
  for (const auto& row : answer.rows()) names.push_back(row.name());
  return names;
}

}  // namespace kheat
