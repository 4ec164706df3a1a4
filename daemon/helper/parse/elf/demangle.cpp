#include "daemon/helper/parse/elf/demangle.h"

#include <algorithm>
#include <optional>

#include "daemon/base/rust_names.h"

// libiberty would declare basename() in a way that glibc's C++ headers do not.
#define HAVE_DECL_BASENAME 1
#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h>
#endif

namespace kheat::user {
namespace {

// libiberty works on the stack, and so refuses names of over 1,024 characters unless it is told
// otherwise. It takes some 200 bytes for each character, and up to 64 for each pair of a template
// and a reference to a parameter. These keep either part to a few of the stack's 8 MiB.
constexpr std::size_t kLongestMangledName = 16U << 10U;
constexpr std::size_t kMostTemplateScopes = 32U << 10U;

bool fits_the_stack(std::string_view name) {
  if (name.size() > kLongestMangledName) return false;
  std::size_t references = 0;
  for (std::size_t at = 1; at < name.size(); ++at) {
    const bool is_reference = name[at - 1] == 'R' || name[at - 1] == 'O';
    if (is_reference && (name[at] == 'T' || name[at] == 'S')) ++references;
  }
  return references * std::ranges::count(name, 'I') <= kMostTemplateScopes;
}

struct Spelling {
  std::size_t enough = 0;
  std::string text;
};

// Thrown from the callback, since libiberty has no other way to be stopped. Nothing leaks: it holds
// no heap memory while it calls back.
struct SpeltEnough : std::exception {};

template <typename Demangler>
std::optional<std::string> spell_with(Demangler demangler, const std::string& name, int options,
                                      std::size_t enough) {
  const auto append = [](const char* piece, std::size_t size, void* to) {
    Spelling& spelling = *static_cast<Spelling*>(to);
    spelling.text.append(piece, size);
    if (spelling.text.size() > spelling.enough) throw SpeltEnough();
  };
  Spelling spelling{enough};
  try {
    if (demangler(name.c_str(), options, append, &spelling) == 0) return std::nullopt;
  } catch (const SpeltEnough&) {
  }
  return std::move(spelling.text);
}

}  // namespace

std::string demangle(std::string_view name, std::size_t enough) {
  std::string mangled(name);
  std::optional<std::string> plain;
  if (name.starts_with("_R")) {
    plain = demangle_rust_v0(name, enough);
  } else if (name.starts_with("_Z")) {
    // Rust's older names are valid C++ names too, so Rust is asked first.
    plain = spell_with(rust_demangle_callback, mangled, DMGL_NO_OPTS, enough);
    const int options = fits_the_stack(name) ? DMGL_NO_RECURSE_LIMIT : DMGL_NO_OPTS;
    if (!plain) plain = spell_with(cplus_demangle_v3_callback, mangled, options, enough);
  }
  return plain ? std::move(*plain) : std::move(mangled);
}

}  // namespace kheat::user
