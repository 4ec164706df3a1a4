// The table behind libiberty's ISDIGIT() and the like, which its Rust demangler reads.
//
// libiberty's demanglers may be linked into any program. Its own file with this table is under the
// LGPL without that exception, and would oblige a package to come with the means to relink it.
#include <array>
#include <string_view>

namespace {

using CharacterClasses = std::array<unsigned short, 256>;

// The bits are those that <libiberty/safe-ctype.h> tests.
constexpr CharacterClasses classify_ascii() {
  CharacterClasses table{};
  const auto mark_range = [&](unsigned short bit, int first, int last) {
    for (int c = first; c <= last; ++c) table.at(c) |= bit;
  };
  const auto mark = [&](unsigned short bit, std::string_view members) {
    for (const char c : members) mark_range(bit, c, c);
  };
  mark(0x001, " \t");
  mark_range(0x002, 0, 31);
  mark(0x002, "\x7f");
  mark_range(0x004, '0', '9');
  mark_range(0x008, 'a', 'z');
  mark_range(0x010, ' ', '~');
  mark(0x020, R"(!"#$%&'()*+,-./:;<=>?@[\]^_`{|}~)");
  mark(0x040, " \t\n\r\f\v");
  mark_range(0x080, 'A', 'Z');
  mark(0x100, "0123456789abcdefABCDEF");
  mark_range(0x200, 'a', 'z');
  mark_range(0x200, 'A', 'Z');
  mark(0x200, "_");
  mark(0x400, "\n\r");
  mark(0x800, {" \t\f\v\0", 5});
  return table;
}

}  // namespace

extern "C" constinit const CharacterClasses _sch_istable = classify_ascii();
