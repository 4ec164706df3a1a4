#include <fmt/format.h>
#include <sys/stat.h>

#include <utility>

#include "client/cli/invocation.h"
#include "client/commands/commands.h"
#include "client/commands/measured_view.h"
#include "client/output/annotation.h"
#include "client/output/coverage.h"
#include "client/output/output.h"
#include "client/output/script_listing.h"
#include "client/output/source_listing.h"
#include "client/output/topics.h"
#include "common/error.h"
#include "common/text.h"

namespace kheat {
namespace {

std::vector<std::string> source_folders(const Invocation& invocation) {
  std::vector<std::string> folders = invocation.values("--source-dir");
  for (const std::string& folder : folders) {
    struct stat status {};
    if (::stat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode)) {
      throw UsageError(fmt::format("cannot look for source in {}", folder), "it is not a folder");
    }
  }
  return folders;
}

std::string format_annotation(const v1::AnnotateAnswer& answer, const std::string& listing) {
  const std::string notes = annotation_notes(answer);
  return framed(answer.coverage(),
                fmt::format("{}\n\n{}{}{}", annotation_title(answer), listing,
                            notes.empty() ? "" : "\n", notes),
                {.kernel_code = is_kernel_kind(answer.kind())});
}

int run_annotate(Invocation& invocation) {
  auto request = invocation.request<v1::AnnotateRequest>();
  request.set_function(valid_utf8(invocation.value("FUNCTION")));
  request.set_syntax(invocation.value("--syntax"));
  request.set_limit(invocation.limit(60));
  const bool wants_source = invocation.has("--source") || invocation.has("--source-dir");
  SourceFiles files(source_folders(invocation));

  if (wants_source && invocation.json()) {
    invocation.announce_wait();
    v1::AnnotateAnswer answer;
    invocation.stream(request, answer, [&] {
      if (!is_script(answer) || !script_source(answer, files).empty()) {
        add_source_text(answer, files);
      }
      print(to_json(answer));
    });
    return 0;
  }
  return show_measure<v1::AnnotateAnswer>(
      invocation, request, [&](const v1::AnnotateAnswer& answer) {
        if (is_script(answer)) return format_annotation(answer, script_text(answer, files));
        return format_annotation(
            answer,
            wants_source && !answer.source().empty()
                ? source_text(answer, files, request.limit() == 0)
                : instructions_text(answer) + omitted_note(answer.omitted(), "colder instruction"));
      });
}

}  // namespace

Command annotate_command() {
  return {
      .name = "annotate",
      .summary = "A function's samples, by instruction or by line of source",
      .details =
          "Works for the core kernel, modules, BPF programs, trampolines and user code, and for "
          "kernel code also after it is unloaded. Where two modules have a function of one name, "
          "MODULE:FUNCTION picks one. A sample usually lands just after the instruction that "
          "took the time.\n\n"
          "Source lines come from BTF for BPF programs, and otherwise from a debug file of the "
          "same build, if one is installed. A function of Python, Java or JavaScript is always "
          "listed by line, and FILE:FUNCTION picks among those of one name.",
      .takes = kView | kMeasure,
      .arguments = {{"FUNCTION", "as kheat top names it, or MODULE:FUNCTION"}},
      .options = {{"--source", "", "list the source instead of the instructions"},
                  {.name = "--source-dir",
                   .value = "DIR",
                   .help = "look for the source here first; implies --source",
                   .repeats = true},
                  {"--syntax", "SYNTAX", "of x86 code; intel by default", {"intel", "att"}}},
      .examples = {{"kheat annotate nft_do_chain", "the hot instructions of the last 10 s"},
                   {"kheat annotate xfs:xfs_iget --since 1h --source-dir ~/linux",
                    "the same by line, over an hour"}},
      .run = run_annotate,
  };
}

}  // namespace kheat
