#include "daemon/base/rust_names.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "common/text.h"

namespace kheat {
namespace {

constexpr unsigned kDeepestRustName = 300;
// A back-reference can cost work without adding any text, so the work has its own limit.
constexpr unsigned kMostRustParts = 50'000;

// By their letters, from 'a'.
constexpr std::array<std::string_view, 26> kRustTypes{
    "i8",   "bool", "char", "f64", "str", "f32", "",    "u8", "isize", "usize", "",    "i32", "u32",
    "i128", "u128", "_",    "",    "",    "i16", "u16", "()", "...",   "",      "i64", "u64", "!"};

void append_code_point(std::string& text, std::uint32_t point) {
  if (point < 0x80) return text.push_back(static_cast<char>(point));
  const unsigned more = point < 0x800 ? 1 : (point < 0x10000 ? 2 : 3);
  text.push_back(static_cast<char>(0xff80U >> more | point >> (6 * more)));
  for (unsigned left = more; left-- > 0;) {
    text.push_back(static_cast<char>(0x80U | (point >> (6 * left) & 0x3fU)));
  }
}

// RFC 3492, with '_' after the plain letters.
std::optional<std::string> from_punycode(std::string_view coded) {
  constexpr std::uint64_t kLastPoint = 0x10ffff;
  const std::size_t split = coded.rfind('_') + 1;
  std::u32string points(coded.begin(), coded.begin() + (split > 0 ? split - 1 : 0));
  std::uint64_t point = 128;
  std::uint64_t place = 0;
  std::int64_t bias = 72;
  for (std::uint64_t at = split, damping = 700; at < coded.size(); damping = 2, ++place) {
    std::uint64_t delta = 0;
    for (std::int64_t weight = 1, step = 36;; step += 36) {
      const char letter = at < coded.size() ? coded[at++] : '\0';
      const int digit = letter >= 'a' ? letter - 'a' : letter - '0' + 26;
      if (digit < 0 || digit >= 36 || weight >> 40 != 0) return std::nullopt;
      delta += digit * weight;
      const std::int64_t threshold = std::clamp<std::int64_t>(step - bias, 1, 26);
      if (digit < threshold) break;
      weight *= 36 - threshold;
    }
    const std::size_t count = points.size() + 1;
    point += (place + delta) / count;
    place = (place + delta) % count;
    if (point > kLastPoint) return std::nullopt;
    points.insert(place, 1, static_cast<char32_t>(point));
    delta = delta / damping + delta / damping / count;
    for (bias = 0; delta > 455; delta /= 35) bias += 36;
    bias += static_cast<std::int64_t>(36 * delta / (delta + 38));
  }
  std::string text;
  for (const char32_t each : points) append_code_point(text, each);
  return text;
}

// Parses and prints in one pass, with a method for each rule of the scheme's grammar. After an
// error or a limit, the input reads as ended and nothing more is printed, so the methods need no
// checks.
class RustSpeller {
 public:
  RustSpeller(std::string_view name, std::size_t enough) : name_(name), enough_(enough) {}

  std::optional<std::string> spell() {
    path(true);
    if (peek() != '\0') silently([&] { path(false); });  // the crate that instantiated it
    if (peek() != '\0') fail();
    return state_ == State::damaged ? std::nullopt : std::optional(std::move(text_));
  }

 private:
  enum class State : std::uint8_t { reading, enough, damaged };

  // Counts one rule against the bounds, while it is being read.
  class Part {
   public:
    explicit Part(RustSpeller& speller) : speller_(speller) {
      if (++speller.depth_ > kDeepestRustName || ++speller.parts_ > kMostRustParts) speller.fail();
    }
    ~Part() { --speller_.depth_; }

   private:
    RustSpeller& speller_;
  };

  bool is_reading() const { return state_ == State::reading; }
  void fail() { state_ = is_reading() ? State::damaged : state_; }
  char peek() const { return is_reading() && at_ < name_.size() ? name_[at_] : '\0'; }

  char take() {
    const char letter = peek();
    if (letter == '\0') fail();
    ++at_;
    return letter;
  }

  bool skip(char letter) { return peek() == letter && take() == letter; }

  void put(std::string_view piece) {
    if (is_silent_ || !is_reading()) return;
    text_ += piece;
    if (text_.size() > enough_) state_ = State::enough;
  }

  template <typename Rule>
  void silently(const Rule& rule) {
    const bool was_silent = std::exchange(is_silent_, true);
    rule();
    is_silent_ = was_silent;
  }

  // Items up to an 'E'. Returns how many.
  template <typename Rule>
  std::size_t list(std::string_view between, const Rule& item) {
    std::size_t count = 0;
    for (; is_reading() && !skip('E'); ++count) {
      if (count > 0) put(between);
      item();
    }
    return count;
  }

  template <typename Rule>
  void enclosed(std::string_view open, std::string_view close, const Rule& item) {
    put(open);
    list(", ", item);
    put(close);
  }

  template <typename Rule>
  void tuple(const Rule& item) {
    put("(");
    put(list(", ", item) == 1 ? ",)" : ")");
  }

  // After a 'B'.
  template <typename Rule>
  void earlier(const Rule& rule) {
    const std::size_t here = at_ - 1;
    const std::uint64_t there = base62();
    if (there >= here) return fail();
    if (is_silent_) return;
    const std::size_t next = std::exchange(at_, there);
    rule();
    at_ = next;
  }

  std::uint64_t base62() {
    constexpr std::string_view kDigits =
        "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    if (skip('_')) return 0;
    std::uint64_t value = 0;
    while (is_reading() && !skip('_')) {
      const std::size_t digit = kDigits.find(take());
      if (digit == std::string_view::npos) fail();
      value = value * kDigits.size() + digit;
    }
    return value + 1;
  }

  std::uint64_t tagged_number(char tag) { return skip(tag) ? base62() + 1 : 0; }

  std::string identifier() {
    const bool is_coded = skip('u');
    const auto has_digit = [&] { return peek() >= '0' && peek() <= '9'; };
    if (!has_digit()) fail();
    std::size_t size = 0;
    if (!skip('0')) {
      while (has_digit() && size <= name_.size()) size = size * 10 + (take() - '0');
    }
    skip('_');
    if (!is_reading() || size > name_.size() - at_) {
      fail();
      return {};
    }
    const std::string_view letters = name_.substr(std::exchange(at_, at_ + size), size);
    if (is_silent_) return {};
    if (!is_coded) return std::string(letters);
    const auto decoded = size <= enough_ ? from_punycode(letters) : std::nullopt;
    if (!decoded) fail();
    return decoded.value_or("");
  }

  void nested_path(bool is_value) {
    const char space = take();
    path(is_value);
    const std::uint64_t number = tagged_number('s');
    const std::string name = identifier();
    if (space >= 'A' && space <= 'Z') {
      const std::string kind =
          space == 'C' ? "closure" : (space == 'S' ? "shim" : std::string{space});
      put(fmt::format("::{{{}{}{}#{}}}", kind, name.empty() ? "" : ":", name, number));
    } else if (space < 'a' || space > 'z') {
      fail();
    } else if (!name.empty()) {
      put("::");
      put(name);
    }
  }

  void path(bool is_value) {
    const Part part(*this);
    const char tag = take();
    if (tag == 'C') {
      tagged_number('s');
      put(identifier());
    } else if (tag == 'N') {
      nested_path(is_value);
    } else if (tag == 'M' || tag == 'X' || tag == 'Y') {
      if (tag != 'Y') {
        tagged_number('s');
        silently([&] { path(false); });  // where the impl is
      }
      put("<");
      type();
      if (tag != 'M') {
        put(" as ");
        path(false);
      }
      put(">");
    } else if (tag == 'I') {
      path(is_value);
      enclosed(is_value ? "::<" : "<", ">", [&] { generic_argument(); });
    } else if (tag == 'B') {
      earlier([&] { path(is_value); });
    } else {
      fail();
    }
  }

  void generic_argument() {
    if (skip('L')) return lifetime(base62());
    if (!skip('K')) return type();
    // As in Rust source, every constant but a literal is put in braces.
    const bool is_compound = std::string_view("QATV").find(peek()) != std::string_view::npos ||
                             (peek() == 'R' && !name_.substr(at_).starts_with("Re"));
    if (is_compound) put("{");
    constant();
    if (is_compound) put("}");
  }

  void lifetime(std::uint64_t from_innermost) {
    if (from_innermost == 0) return put("'_");
    if (from_innermost > lifetimes_) return fail();
    const std::uint64_t number = lifetimes_ - from_innermost;
    put(number < 26 ? fmt::format("'{}", static_cast<char>('a' + number))
                    : fmt::format("'_{}", number));
  }

  template <typename Rule>
  void with_binder(const Rule& rule) {
    const std::uint64_t outer = lifetimes_;
    const std::uint64_t count = tagged_number('G');
    for (std::uint64_t i = 0; i < count && is_reading(); ++i) {
      const Part part(*this);
      put(i == 0 ? "for<" : ", ");
      ++lifetimes_;
      lifetime(1);
    }
    if (count > 0) put("> ");
    rule();
    lifetimes_ = outer;
  }

  void function_type() {
    if (skip('U')) put("unsafe ");
    if (skip('K')) {
      std::string abi = skip('C') ? "C" : identifier();
      std::ranges::replace(abi, '_', '-');
      put(fmt::format("extern \"{}\" ", abi));
    }
    enclosed("fn(", ")", [&] { type(); });
    if (skip('u')) return;
    put(" -> ");
    type();
  }

  // True if it leaves a list of arguments open, for the trait's associated types to join.
  bool trait_path() {
    const Part part(*this);
    bool is_open = false;
    if (skip('B')) {
      earlier([&] { is_open = trait_path(); });
      return is_open;
    }
    is_open = skip('I');
    path(false);
    if (is_open) enclosed("<", "", [&] { generic_argument(); });
    return is_open;
  }

  void trait() {
    bool is_open = trait_path();
    while (skip('p')) {
      put(std::exchange(is_open, true) ? ", " : "<");
      put(identifier());
      put(" = ");
      generic_argument();
    }
    if (is_open) put(">");
  }

  void trait_object() {
    put("dyn ");
    with_binder([&] { list(" + ", [&] { trait(); }); });
    if (!skip('L')) return fail();
    if (const std::uint64_t outlives = base62()) {
      put(" + ");
      lifetime(outlives);
    }
  }

  void type() {
    const Part part(*this);
    const char tag = take();
    if (tag >= 'a' && tag <= 'z') {
      const std::string_view basic = kRustTypes[tag - 'a'];
      return basic.empty() ? fail() : put(basic);
    }
    switch (tag) {
      case 'R':
      case 'Q':
        put("&");
        if (const std::uint64_t lives = skip('L') ? base62() : 0) {
          lifetime(lives);
          put(" ");
        }
        if (tag == 'Q') put("mut ");
        return type();
      case 'P':
      case 'O':
        put(tag == 'P' ? "*const " : "*mut ");
        return type();
      case 'A':
      case 'S':
        put("[");
        type();
        if (tag == 'A') {
          put("; ");
          constant();
        }
        return put("]");
      case 'T':
        return tuple([&] { type(); });
      case 'F':
        return with_binder([&] { function_type(); });
      case 'D':
        return trait_object();
      case 'B':
        return earlier([&] { type(); });
      default:
        --at_;
        return path(false);
    }
  }

  std::string_view hex_digits() {
    if (!is_reading()) return {};
    const std::string_view rest = name_.substr(at_);
    const std::string_view digits = rest.substr(0, rest.find_first_not_of("0123456789abcdef"));
    at_ += digits.size();
    if (!skip('_')) fail();
    return digits;
  }

  void quoted(std::string_view text, char quote) {
    std::string literal{quote};
    for (const char letter : text) {
      if (const std::size_t at = std::string_view("\t\r\n").find(letter);
          at != std::string_view::npos) {
        literal += {'\\', "trn"[at]};
      } else if (static_cast<unsigned char>(letter) < ' ' || letter == '\x7f') {
        literal += fmt::format("\\u{{{:x}}}", static_cast<int>(letter));
      } else {
        if (letter == quote || letter == '\\') literal += '\\';
        literal += letter;
      }
    }
    put(literal + quote);
  }

  void string_constant() {
    const std::string_view digits = hex_digits();
    if (digits.size() % 2 != 0) return fail();
    std::string text;
    for (std::size_t at = 0; at < digits.size(); at += 2) {
      text += static_cast<char>(parse_integer<unsigned>(digits.substr(at, 2), 16).value_or(0));
    }
    quoted(valid_utf8(text), '"');
  }

  void scalar_constant(char tag) {
    if (skip('n')) put("-");
    const std::string_view digits = hex_digits();
    const auto value = parse_integer<std::uint64_t>(digits, 16);
    if (digits.empty()) return fail();
    if (std::string_view("ahijlmnostxy").find(tag) != std::string_view::npos) {
      return put(value ? std::to_string(*value) : fmt::format("0x{}", digits));
    }
    if (tag == 'b' && value && *value <= 1) return put(*value == 1 ? "true" : "false");
    if (tag != 'c' || !value || *value > 0x10ffff) return fail();
    std::string letter;
    append_code_point(letter, static_cast<std::uint32_t>(*value));
    quoted(valid_utf8(letter), '\'');
  }

  void variant_constant() {
    path(true);
    if (skip('U')) return;
    if (skip('T')) return enclosed("(", ")", [&] { constant(); });
    if (!skip('S')) return fail();
    enclosed(" { ", " }", [&] {
      tagged_number('s');
      put(identifier());
      put(": ");
      constant();
    });
  }

  void constant() {
    const Part part(*this);
    switch (const char tag = take()) {
      case 'p':
        return put("_");
      case 'e':
        put("*");
        return string_constant();
      case 'R':
      case 'Q':
        if (tag == 'R' && skip('e')) return string_constant();
        put(tag == 'R' ? "&" : "&mut ");
        return constant();
      case 'A':
        return enclosed("[", "]", [&] { constant(); });
      case 'T':
        return tuple([&] { constant(); });
      case 'V':
        return variant_constant();
      case 'B':
        return earlier([&] { constant(); });
      default:
        return scalar_constant(tag);
    }
  }

  std::string_view name_;
  std::size_t enough_;
  std::size_t at_ = 0;
  State state_ = State::reading;
  bool is_silent_ = false;
  unsigned depth_ = 0;
  unsigned parts_ = 0;
  std::uint64_t lifetimes_ = 0;  // how many lifetimes binders have brought into scope
  std::string text_;
};

}  // namespace

std::optional<std::string> demangle_rust_v0(std::string_view name, std::size_t enough) {
  if (!name.starts_with("_R")) return std::nullopt;
  name.remove_prefix(2);
  // Compilers add suffixes, such as ".llvm.123".
  return RustSpeller(name.substr(0, name.find('.')), enough).spell();
}

}  // namespace kheat
