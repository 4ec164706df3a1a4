#include "daemon/collect/naming/script_frames.h"

#include <fmt/format.h>

#include "daemon/model/language.h"
#include "daemon/symbols/runtimes/runtimes.h"

namespace kheat::user {

const ScriptFrames::Named& ScriptFrames::name(const Runtimes& runtimes, const ProcessKey& process,
                                              std::uint64_t word, CatalogBuilder& catalog) {
  Named& named = named_[{process.pid, word}];
  if (!named.frames.empty()) return named;
  if (word == STACK_GAP) {
    named.frames.push_back(catalog.marker(kTruncatedName, false));
    return named;
  }
  const auto language = static_cast<Language>(word >> SCRIPT_RUNTIME_SHIFT & RUNTIME_MASK);
  const ImageId image =
      catalog.image({.kind = ImageKind::user, .name = fmt::format("[{}]", name_of(language))});
  for (const auto& [source, line] : runtimes.lines_of(process, word)) {
    const FunctionId function =
        catalog.function({.image = image,
                          .name = source->name,
                          .offset = source->first_line,
                          .file = catalog.label(source->file),
                          .language = source->is_native ? Language::native : language});
    named.frames.push_back(catalog.frame(function, 0, line));
  }
  named.has_name = !named.frames.empty();
  if (!named.has_name) {
    const Function unknown{.image = image, .name = std::string(kUnknownName), .language = language};
    named.frames.push_back(catalog.frame(catalog.function(unknown), 0));
  }
  return named;
}

}  // namespace kheat::user
