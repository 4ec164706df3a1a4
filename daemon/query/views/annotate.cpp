#include "daemon/query/views/annotate.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "common/error.h"
#include "common/source_place.h"
#include "common/text.h"
#include "daemon/model/kept_code_blob.h"
#include "daemon/query/engine/origin.h"
#include "daemon/query/engine/scan.h"
#include "daemon/query/views/function_samples.h"
#include "daemon/query/views/instruction_rows.h"

namespace kheat {
namespace {

// Each takes a few processes to list.
constexpr int kMostVersionsListed = 16;

bool wants_att_syntax(const std::string& syntax) {
  if (syntax.empty() || syntax == "intel" || syntax == "att") return syntax == "att";
  throw UsageError(fmt::format("there is no syntax called \"{}\"", syntax.substr(0, 40)), {},
                   "choose intel or att");
}

Error ambiguous_function(const std::string& name, const std::vector<SymbolId>& choices,
                         const SampledFunctions& functions) {
  std::vector<std::string> spelt;
  for (const SymbolId symbol : choices) {
    if (const Symbol& script = functions.names.symbols()[symbol]; !script.place.file.empty()) {
      spelt.push_back(
          '\'' + name_with_place(script.name, script.place.file, script.place.first_line) + '\'');
      continue;
    }
    const Module& module = functions.names.module_at(symbol);
    const bool name_is_shared = std::any_of(choices.begin(), choices.end(), [&](SymbolId other) {
      const Module& its = functions.names.module_at(other);
      return its.name == module.name && its.kind != module.kind;
    });
    spelt.push_back(fmt::format("{}{}{}:{}", name_is_shared ? name_of(module.kind) : "",
                                name_is_shared ? ":" : "", module.name,
                                functions.names.symbols()[symbol].name));
  }
  std::sort(spelt.begin(), spelt.end());
  return Error(fmt::format("{} functions are called \"{}\"", choices.size(), name), {},
               fmt::format("choose one of {}", fmt::join(spelt, ", ")));
}

SymbolId running_function_named(const std::string& name, const SampledFunctions& functions) {
  std::vector<SymbolId> found = functions.names.find(name);
  std::erase_if(found, [&](SymbolId symbol) { return !functions.running.contains(symbol); });
  if (found.size() > 1) throw ambiguous_function(name, found, functions);
  if (!found.empty()) return found.front();
  throw Error(fmt::format("\"{}\" has no samples of its own", name),
              "in this range and with these filters, no sample found it running",
              fmt::format("see what it calls with kheat tree --callees {}, or widen the range with "
                          "--since",
                          name));
}

class Annotator {
 public:
  Annotator(const SampledFunctions& functions, const Archive& archive,
            const code::ListFunction& list)
      : functions_(functions), archive_(archive), list_(list) {}

  v1::AnnotateAnswer annotate(SymbolId symbol, bool att_syntax, std::uint32_t limit) const {
    const FunctionSamples& samples = functions_.running.at(symbol);
    const Module& module = functions_.names.module_at(symbol);
    v1::AnnotateAnswer answer;
    *answer.mutable_coverage() = functions_.coverage;
    answer.set_name(functions_.names.symbols()[symbol].name);
    answer.set_module(module.name);
    answer.set_kind(std::string(functions_.names.kind_at(symbol)));
    answer.set_self(samples.all.samples);
    answer.set_self_cores(cores_of(samples.all.value, answer.coverage()));
    if (const Symbol& script = functions_.names.symbols()[symbol]; script.is_script()) {
      add_script_rows(samples, script.place, limit, answer);
      return answer;
    }

    const code::ListingJob job{.kind = static_cast<std::uint8_t>(module.kind),
                               .image = module.name,
                               .function = answer.name(),
                               .att_syntax = att_syntax,
                               .kernel_release = origin_of(archive_)["kernel"]};
    std::vector<const Body*> bodies;
    for (const Body& body : samples.bodies) bodies.push_back(&body);
    std::stable_sort(bodies.begin(), bodies.end(), [](const Body* a, const Body* b) {
      return a->second.all.value > b->second.all.value;
    });
    for (const Body* body : bodies) {
      add_version(*body,
                  answer.versions_size() < kMostVersionsListed
                      ? listing_of(*body, job)
                      : code::Listing{.note = "Only the most sampled versions are listed."},
                  answer);
    }
    finish_instruction_rows(limit, answer);
    return answer;
  }

 private:
  using Body = std::pair<const CodeBody, BodySamples>;

  code::Listing listing_of(const Body& entry, code::ListingJob job) const {
    const auto& [body, samples] = entry;
    if (body.size == 0) return {.note = "No symbol says where this code starts and ends."};
    job.build_id = body.build_id;
    job.offset = body.start;
    job.size = body.size;
    if (static_cast<ImageKind>(job.kind) == ImageKind::user) {
      if (body.path.empty()) return {.note = "Code that a process generates is not kept."};
      job.path = body.path;
      job.pids.assign(samples.pids.rbegin(), samples.pids.rend());
      job.sampled_by = samples.first_seen;
      return list_(std::move(job));
    }
    if (body.code == 0) {
      return {.note =
                  "Its bytes are gone: they could not be copied while they were in the kernel, "
                  "and what is there now may be other code."};
    }
    const std::optional<std::string> kept = archive_.blob(body.code);
    if (!kept && archive_.recording(0) != nullptr) {
      return {.note = "Its bytes are not in this recording.",
              .fix = "Only one that root makes holds the kernel's code."};
    }
    if (!kept) return {.note = "Its bytes are gone: history no longer holds them."};
    std::optional<code::KeptCode> decoded = code::from_blob(*kept);
    if (!decoded) {
      return {
          .note =
              "Its code cannot be listed: it was kept in a form that this version cannot read."};
    }
    job.kept = std::move(*decoded);
    return list_(std::move(job));
  }

  static void add_version(const Body& entry, const code::Listing& listing,
                          v1::AnnotateAnswer& answer) {
    v1::CodeVersion& version = *answer.add_versions();
    version.set_build_id(entry.first.build_id);
    version.set_start(entry.first.start);
    version.set_size(entry.first.size);
    version.set_self(entry.second.all.samples);
    version.set_has_code(!listing.instructions.empty());
    version.set_lines_from(valid_utf8(listing.lines_from));
    version.set_note(valid_utf8(listing.note));
    version.set_fix(valid_utf8(listing.fix));
    add_instruction_rows(entry.second, listing, answer);
  }

  const SampledFunctions& functions_;
  const Archive& archive_;
  const code::ListFunction& list_;
};

}  // namespace

v1::AnnotateAnswer annotate_view(const v1::AnnotateRequest& request, const QueryInput& input,
                                 const code::ListFunction& list) {
  constexpr std::size_t kLongestName = 65536;
  if (request.function().empty() || request.function().size() > kLongestName) {
    throw UsageError("cannot annotate that", "a function's name has 1 to 65,536 characters",
                     "give one as kheat top shows it");
  }
  const bool att_syntax = wants_att_syntax(request.syntax());
  const SampledFunctions functions = gather_function_samples(input, request.filter());
  return Annotator(functions, input.archive, list)
      .annotate(running_function_named(request.function(), functions), att_syntax, request.limit());
}

std::vector<v1::AnnotateAnswer> annotate_hottest(const QueryInput& input, const v1::Filter& filter,
                                                 const code::ListFunction& list,
                                                 std::size_t functions, std::uint32_t rows_each) {
  const SampledFunctions sampled = gather_function_samples(input, filter);
  std::vector<std::pair<std::int64_t, SymbolId>> hottest;
  for (const auto& [symbol, samples] : sampled.running) {
    if (!samples.bodies.empty()) hottest.emplace_back(samples.all.value, symbol);
  }
  std::sort(hottest.rbegin(), hottest.rend());
  hottest.resize(std::min(hottest.size(), 2 * functions));

  const Annotator annotator(sampled, input.archive, list);
  std::vector<v1::AnnotateAnswer> answers;
  for (const auto& entry : hottest) {
    if (answers.size() == functions || (input.cancelled && input.cancelled())) break;
    v1::AnnotateAnswer answer = annotator.annotate(entry.second, false, rows_each);
    if (answer.versions(0).has_code()) answers.push_back(std::move(answer));
  }
  return answers;
}

}  // namespace kheat
