#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <iterator>

#include "common/text.h"
#include "daemon/export/export.h"
#include "daemon/export/html/page.h"
#include "daemon/export/svg/flames.h"
#include "daemon/query/engine/coverage_tally.h"
#include "proto/coverage_notes.h"

namespace kheat {
namespace {

// In the picture's units. web/svg/flame.js has the first three too.
constexpr double kFlameMargin = 10;
constexpr double kFlameWidth = 1180;
constexpr double kLetterWidth = 7.3;
constexpr int kFlameRow = 17;
constexpr int kAboveFlames = 76;
constexpr std::size_t kLettersInLine = 160;
constexpr std::size_t kLongestFlameName = 1000;

struct FlameStyle {
  std::string_view legend;
  std::string_view fill;
  std::string_view ink;
};

// By Flame::Kind, in the colours of the HTML report.
constexpr auto kFlameStyles = std::to_array<FlameStyle>({{"", "#c3c7cf", "#15181e"},
                                                         {"core kernel", "#ecd08f", "#15181e"},
                                                         {"module", "#c94f00", "#ffffff"},
                                                         {"user code", "#a8d3f0", "#15181e"},
                                                         {"script", "#b9e4c5", "#15181e"}});

// At most so many characters, of which the last is an ellipsis if the text is cut.
std::string xml_text(std::string_view text, std::size_t letters) {
  const std::string safe = printable(text);
  std::string xml;
  for (std::string_view rest = safe; !rest.empty() && letters > 0; --letters) {
    const CodePoint point = first_code_point(rest);
    if (letters == 1 && rest.size() > point.bytes) return xml + "…";
    if (point.value == '<' || point.value == '>' || point.value == '&') {
      xml += fmt::format("&#{};", rest[0] + 0);
    } else if (point.value == 0xfffe || point.value == 0xffff) {
      xml += "�";  // XML has no way to write these two
    } else {
      xml += rest.substr(0, point.bytes);
    }
    rest.remove_prefix(point.bytes);
  }
  return xml;
}

std::string amount_text(const WeightSum& weight, const v1::Coverage& coverage) {
  if (coverage.has_unit() && coverage.unit() != name_of(Unit::nanoseconds)) {
    return fmt::format("{}{} {}", coverage.sampled() ? "about " : "",
                       with_commas(static_cast<std::uint64_t>(weight.value)), coverage.measure());
  }
  return fmt::format(
      "{:.1f}% of {}, {} {}{}", 100 * cores_of(weight.value, coverage),
      coverage.has_whole() ? coverage.whole() : kCpuTime.whole, with_commas(weight.samples),
      coverage.has_noun() ? coverage.noun() : kCpuTime.noun, weight.samples == 1 ? "" : "s");
}

void draw_flame(const Flame& flame, const Flames& flames, int y, std::string& svg) {
  const auto all = static_cast<double>(std::max<std::int64_t>(flames.boxes[0].weight.value, 1));
  const double share = flame.level == 0 ? 1 : static_cast<double>(flame.weight.value) / all;
  const double x = kFlameMargin + kFlameWidth * static_cast<double>(flame.start) / all;
  const auto letters =
      static_cast<std::size_t>(std::max(kFlameWidth * share - 6, 0.0) / kLetterWidth);
  fmt::format_to(
      std::back_inserter(svg),
      R"(<g class="k{}"><title>{}&#10;{}{:.2f}% of this graph: {}</title>)"
      R"(<rect x="{:.4f}" y="{}" width="{:.4f}" height="{}"/><text x="{:.1f}" y="{}">{}</text></g>)"
      "\n",
      static_cast<int>(flame.kind), xml_text(flame.name, kLongestFlameName),
      flame.module.empty() ? "" : "in " + xml_text(flame.module, kLettersInLine) + ", ",
      100 * share, xml_text(amount_text(flame.weight, flames.coverage), kLettersInLine), x, y,
      kFlameWidth * share, kFlameRow - 1, x + 3, y + 12,
      letters >= 3 ? xml_text(flame.name, letters) : "");
}

// What limits the picture goes with it, since it is passed on without kheat's own remarks.
std::vector<std::string> notes_on_flames(const Flames& flames) {
  const v1::Coverage& coverage = flames.coverage;
  std::vector<std::string> notes{hosts_line(coverage),
                                 host_sum_note(coverage, coverage.has_count()),
                                 interrupts_off_note(coverage), left_out_note(coverage)};
  if (flames.boxes.size() == 1) notes.emplace_back("Nothing in this range matches.");
  if (coverage.lost() > 0) {
    notes.push_back(fmt::format("{} of {} were lost.", with_commas(coverage.lost()),
                                with_commas(coverage.samples())));
  }
  for (const v1::BoundMet& bound : coverage.bounds()) notes.push_back(bound.notice());
  std::vector<std::string> lines;
  for (const std::string& note : notes) {
    std::size_t room = 0;
    for (const std::string_view word : split_words(note)) {
      if (word.size() >= room) lines.emplace_back();
      lines.back().append(word) += ' ';
      room = kLettersInLine - std::min(lines.back().size(), kLettersInLine);
    }
  }
  return lines;
}

void draw_heading(const std::string& title, const Flames& flames, std::string& svg) {
  const auto out = std::back_inserter(svg);
  const v1::Coverage& coverage = flames.coverage;
  const std::string usual = coverage.has_measure() ? coverage.measure() : "CPU time";
  fmt::format_to(out, R"(<text x="10" y="22" font-size="17">{}</text>)",
                 xml_text(title.empty() ? usual : title, 110));
  fmt::format_to(out, R"(<text x="10" y="42">{} to {}: {}</text>)",
                 format_rfc3339(wall_from_ns(coverage.from_unix_ns())),
                 format_rfc3339(wall_from_ns(coverage.to_unix_ns())),
                 xml_text(amount_text(flames.boxes[0].weight, coverage), 90));
  for (std::size_t kind = 1; kind < kFlameStyles.size(); ++kind) {
    fmt::format_to(out,
                   R"(<rect x="{0}" y="52" width="12" height="12" fill="{1}"/>)"
                   R"(<text x="{0}" dx="16" y="62">{2}</text>)",
                   10 + 120 * (kind - 1), kFlameStyles.at(kind).fill, kFlameStyles.at(kind).legend);
  }
  svg += R"(<text id="search" x="1190" y="62" text-anchor="end"/>)";
}

}  // namespace

v1::ExportAnswer export_svg(const v1::ExportRequest& request, const QueryInput& input) {
  const Flames flames = lay_out_flames(request.filter(), input, request.by());
  const std::vector<std::string> notes = notes_on_flames(flames);
  const auto deepest = static_cast<int>(std::ranges::max(flames.boxes, {}, &Flame::level).level);
  // The roots are on top, where a browser starts, since one deep stack can fill several screens.
  const int roots = kAboveFlames + static_cast<int>(notes.size()) * kFlameRow;
  const int height = roots + (deepest + 2) * kFlameRow;

  v1::ExportAnswer answer;
  std::string& svg = *answer.mutable_content();
  const auto out = std::back_inserter(svg);
  fmt::format_to(out,
                 R"(<?xml version="1.0" encoding="UTF-8"?>{1})"
                 R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 1200 {0}" width="1200" )"
                 R"(height="{0}" font-family="monospace" font-size="12" fill="#15181e">{1}<style>)",
                 height, '\n');
  for (std::size_t kind = 0; kind < kFlameStyles.size(); ++kind) {
    fmt::format_to(out, ".k{0} rect{{fill:{1}}}.k{0} text{{fill:{2}}}", kind,
                   kFlameStyles.at(kind).fill, kFlameStyles.at(kind).ink);
  }
  svg +=
      "#flames rect{stroke:#fff;stroke-width:.3}#flames,#search{cursor:pointer}"
      ".found rect{fill:#4b3596}.found text{fill:#fff}</style>\n"
      R"(<rect width="100%" height="100%" fill="#fff"/>)";
  draw_heading(request.title(), flames, svg);
  svg += "\n<g id=\"flames\">\n";
  for (const Flame& flame : flames.boxes) {
    draw_flame(flame, flames, roots + static_cast<int>(flame.level) * kFlameRow, svg);
  }
  svg += "</g>\n";
  for (int y = kAboveFlames - 10; const std::string& note : notes) {
    fmt::format_to(out, R"(<text x="10" y="{}">{}</text>)", y += kFlameRow,
                   xml_text(note, kLettersInLine + 1));
  }
  fmt::format_to(out, "\n<script><![CDATA[\n{}]]></script>\n</svg>\n", kFlameScript);
  *answer.mutable_coverage() = flames.coverage;
  answer.set_matched(flames.boxes[0].weight.samples);
  return answer;
}

}  // namespace kheat
