#include "daemon/helper/parse/sandboxed.h"

#include <elf.h>
#include <fmt/format.h>
#include <unistd.h>

#include <optional>
#include <utility>

#include "common/error.h"
#include "common/text.h"
#include "daemon/base/mapped_bytes.h"
#include "daemon/helper/parse/disassembler.h"
#include "daemon/helper/parse/elf/copied_text.h"
#include "daemon/helper/parse/elf/indexer.h"
#include "daemon/helper/parse/elf/kernel_file.h"
#include "daemon/helper/parse/elf/survey.h"
#include "daemon/helper/parse/elf/unpack.h"
#include "daemon/helper/parse/perf_map.h"
#include "daemon/helper/parse/runtimes/runtime.h"
#include "daemon/helper/parse/source_frames.h"
#include "daemon/helper/parse/source_lines.h"
#include "daemon/helper/parse/user_code.h"
#include "daemon/helper/protocol/wire.h"
#include "daemon/process/channel.h"
#include "daemon/process/sandbox/sandbox.h"

namespace kheat {
namespace {

struct ParserLimits {
  SandboxLimits sandbox;
  std::size_t largest_answer = kLargestMessage;
  const char* bad_answer = "its reader's answer makes no sense";
};

constexpr ParserLimits kSurveyLimits{.largest_answer = 8192};
constexpr ParserLimits kCopyLimits{.sandbox = {.time = kSecond}, .largest_answer = 8};
constexpr ParserLimits kPerfMapLimits{.sandbox = {.time = kSecond}};
constexpr ParserLimits kAttachLimits{.sandbox = {.time = 5 * kSecond}, .largest_answer = 65536};
constexpr ParserLimits kScriptLimits{.sandbox = {.time = 5 * kSecond, .memory = 256U << 20U}};
// A kernel's debug file is mapped whole, and that counts against the limit.
constexpr ParserLimits kListingLimits{.sandbox = {.memory = 6ULL << 30U},
                                      .bad_answer = "its listing is too large"};

// What `work` returns in the sandbox.
template <typename Work>
auto sandboxed(const std::vector<int>& inputs, const ParserLimits& limits, const Work& work) {
  const UniqueFd output = run_in_sandbox(
      inputs, [&](int to) { write_all(to, user::to_wire(work())); }, limits.sandbox);
  auto answer = user::from_wire<decltype(work())>(read_whole(output.get(), limits.largest_answer));
  if (!answer) throw Error(limits.bad_answer);
  return std::move(*answer);
}

}  // namespace

namespace user {

FileSurvey survey(int file, const DebugClues* wanted) {
  return sandboxed({file}, kSurveyLimits, [&] {
    // A memfd of generated code can be far too large to map.
    std::string head(SELFMAG, '\0');
    if (::pread(file, head.data(), head.size(), 0) == SELFMAG && !ElfFile::is_elf(head)) {
      return survey_bytes(head, wanted);
    }
    return survey_bytes(MappedBytes(file).bytes(), wanted);
  });
}

std::optional<std::uint64_t> locate_copy(int program, int memory, const TextCopy& copy) {
  constexpr std::uint64_t kNoCopy = ~std::uint64_t{0};
  const std::uint64_t offset = sandboxed({program, memory}, kCopyLimits, [&] {
    const MappedBytes bytes(program);
    return offset_of_copy(ElfFile(bytes.bytes()), memory, copy).value_or(kNoCopy);
  });
  return offset != kNoCopy ? std::optional(offset) : std::nullopt;
}

UniqueFd build_index(int file, int debug_file) {
  return run_in_sandbox({file, debug_file}, [&](int to) {
    const MappedBytes bytes(file);
    const ElfFile elf(bytes.bytes());
    if (debug_file < 0) return write_index(to, index_elf(elf, nullptr));
    const MappedBytes debug_bytes(debug_file);
    const ElfFile debug(debug_bytes.bytes());
    write_index(to, index_elf(elf, &debug));
  });
}

std::string read_build_id(int file) {
  return sandboxed({file}, kListingLimits, [&] {
    const MappedBytes bytes(file);
    return ElfFile::is_elf(bytes.bytes()) ? ElfFile(bytes.bytes()).build_id() : "";
  });
}

UniqueFd list_kernel_file(int file) {
  const auto list = [&](int to) {
    const MappedBytes bytes(file);
    write_all(to, to_wire(kernel_file_code(ElfFile(bytes.bytes()))));
  };
  return run_in_sandbox({file}, list, kListingLimits.sandbox);
}

PerfMapRead parse_perf_map_piece(int file, const PerfMapCursor& cursor) {
  return sandboxed({file}, kPerfMapLimits, [&] { return read_perf_map_piece(file, cursor); });
}

RuntimeAttached parse_runtime(int memory, const AttachRuntime& request) {
  return sandboxed({memory}, kAttachLimits,
                   [&] { return attach_in_memory(request, ProcessMemory(memory)); });
}

ScriptsRead parse_scripts(int memory, const ReadScripts& request) {
  return sandboxed({memory}, kScriptLimits,
                   [&] { return read_in_memory(request, ProcessMemory(memory)); });
}

}  // namespace user

namespace code {

Listing list_kept_code(const ListingJob& job) {
  if (!Disassembler::knows(job.kept.architecture)) {
    return {.note = fmt::format("Its code is for {}, which this kheat cannot disassemble.",
                                in_quotes(job.kept.architecture)),
            .fix = "Open the recording with the version of kheat that made it."};
  }
  const Disassembler disassembler(job.att_syntax);
  return sandboxed({}, kListingLimits, [&] {
    Listing listing{.instructions = disassembler.disassemble(job.kept)};
    listing.table = lines_from_btf(job.kept.lines, listing.instructions);
    if (!listing.table.lines.empty()) listing.lines_from = "BTF";
    return listing;
  });
}

user::DebugClues verify_user_file(int file, const ListingJob& job) {
  return sandboxed({file}, kListingLimits,
                   [&] { return check_user_file(MappedBytes(file).bytes(), job); });
}

std::vector<Instruction> list_user_function(int file, int debug_file, const ListingJob& job) {
  const Disassembler disassembler(job.att_syntax);
  return sandboxed({file, debug_file}, kListingLimits, [&] {
    const MappedBytes bytes(file);
    std::optional<MappedBytes> debug;
    if (debug_file >= 0) debug.emplace(debug_file);
    return disassembler.disassemble(
        read_user_function(bytes.bytes(), debug ? debug->bytes() : "", job));
  });
}

UniqueFd unpack_module(int file) {
  return run_in_sandbox({file}, [&](int to) {
    const std::string plain = user::unpack(MappedBytes(file).bytes());
    if (plain.empty()) throw Error("it is damaged, or larger than 256 MiB unpacked");
    write_all(to, plain);
  });
}

std::string why_not_debug_file(int file, const user::DebugClues& clues) {
  return sandboxed({file}, kListingLimits,
                   [&] { return user::debug_file_mismatch(MappedBytes(file).bytes(), clues); });
}

LineTable read_source_lines(int file, const ListingJob& job,
                            const std::vector<Instruction>& instructions) {
  return sandboxed({file}, kListingLimits,
                   [&] { return lines_from_dwarf(file, job, instructions); });
}

Locations read_locations(int file, const LocatingJob& job) {
  return sandboxed({file}, kListingLimits, [&] { return locate_in_dwarf(file, job); });
}

}  // namespace code
}  // namespace kheat
