#include "daemon/isa/x86/instruction.h"

#include <cstring>

namespace kheat::isa::x86 {
namespace {

// What follows each opcode:
//   .  nothing         m  ModRM              x  not an instruction
//   b  8 bits          B  ModRM and 8 bits   f  ModRM, and 8 bits for TEST
//   z  16 or 32 bits   Z  ModRM and those    F  ModRM, and those for TEST
//   w  16 bits         v  16, 32 or 64 bits  e  24 bits
//   r  8-bit branch    R  32-bit branch      o  an address
//   p  the opcode, since this is a prefix
constexpr std::string_view kOneByteOpcodes =
    "mmmmbzxxmmmmbzxxmmmmbzxxmmmmbzxx"   // 00
    "mmmmbzpxmmmmbzpxmmmmbzpxmmmmbzpx"   // 20
    "pppppppppppppppp................"   // 40
    "xxxmppppzZbB....rrrrrrrrrrrrrrrr"   // 60
    "BZxBmmmmmmmmmmmm..........x....."   // 80
    "oooo....bz......bbbbbbbbvvvvvvvv"   // a0
    "BBw.xxBZe.w..bx.mmmmxxx.mmmmmmmm"   // c0
    "rrrrbbbbRRxr....p.pp..fF......mm";  // e0
constexpr std::string_view kTwoByteOpcodes =
    "mmmmx.....x.xm.Bmmmmmmmmmmmmmmmm"   // 0f 00
    "mmmmxxxxmmmmmmmm......x.xxxxxxxx"   // 0f 20
    "mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmm"   // 0f 40
    "mmmmmmmmmmmmmmmmBBBBmmm.mmxxmmmm"   // 0f 60
    "RRRRRRRRRRRRRRRRmmmmmmmmmmmmmmmm"   // 0f 80
    "...mBmmm...mBmmmmmmmmmmmmmBmmmmm"   // 0f a0
    "mmBmBBBm........mmmmmmmmmmmmmmmm"   // 0f c0
    "mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmm";  // 0f e0
static_assert(kOneByteOpcodes.size() == 256 && kTwoByteOpcodes.size() == 256);

constexpr std::size_t kLongestInstruction = 15;

// Reads zeros past the end, so that only finish() has to check.
class InstructionReader {
 public:
  explicit InstructionReader(std::string_view code) : code_(code.substr(0, kLongestInstruction)) {}

  std::optional<InstructionLayout> read() {
    read_prefixes();
    const char form = read_opcode();
    if (form == 'x') return std::nullopt;
    const bool has_modrm = form == 'm' || form == 'B' || form == 'Z' || form == 'f' || form == 'F';
    const unsigned operation = has_modrm ? read_modrm() : 0;
    if (form == 'o') layout_.displacement = field(short_address_ ? 4 : 8);
    layout_.immediate = field(immediate_size(form, operation));
    layout_.branch = form == 'r' || form == 'R';
    if (at_ > code_.size()) return std::nullopt;
    layout_.size = static_cast<std::uint8_t>(at_);
    return layout_;
  }

 private:
  unsigned peek() const { return at_ < code_.size() ? static_cast<std::uint8_t>(code_[at_]) : 0; }
  unsigned take() {
    const unsigned byte = peek();
    ++at_;
    return byte;
  }

  Field field(unsigned size) {
    if (size == 0) return {};
    Field read{static_cast<std::uint8_t>(at_), static_cast<std::uint8_t>(size)};
    std::uint64_t bits = 0;
    if (at_ + size <= code_.size()) std::memcpy(&bits, code_.data() + at_, size);
    const unsigned unused = 64 - 8 * size;
    read.value = static_cast<std::int64_t>(bits << unused) >> unused;
    at_ += size;
    return read;
  }

  void read_prefixes() {
    while (kOneByteOpcodes[peek()] == 'p') {
      const unsigned byte = take();
      layout_.wide = (byte & 0xf8U) == 0x48;  // REX.W counts only just before the opcode
      short_operand_ = short_operand_ || byte == 0x66;
      short_address_ = short_address_ || byte == 0x67;
    }
  }

  char read_opcode() {
    const unsigned first = take();
    if (first == 0xc5) return read_vector_opcode(1, 1);
    if (first == 0xc4) return read_vector_opcode(peek() & 0x1fU, 2);
    if (first == 0x62) return read_vector_opcode(peek() & 0x07U, 3);
    if (first == 0x68 && !short_operand_) layout_.wide = true;  // push
    if (first != 0x0f) return kOneByteOpcodes[first];
    const unsigned second = take();
    if (second != 0x38 && second != 0x3a) return kTwoByteOpcodes[second];
    ++at_;
    return second == 0x38 ? 'm' : 'B';
  }

  // VEX and EVEX: `map` stands for the escape bytes.
  char read_vector_opcode(unsigned map, unsigned payload) {
    at_ += payload;
    const unsigned opcode = take();
    if (map != 1) return map == 3 ? 'B' : 'm';
    if (opcode == 0x77) return '.';  // vzeroupper
    return kTwoByteOpcodes[opcode] == 'B' ? 'B' : 'm';
  }

  // Returns the middle bits, which tell apart the operations that share an opcode.
  unsigned read_modrm() {
    const unsigned modrm = take();
    const unsigned mode = modrm >> 6U;
    const unsigned base = mode != 3 && (modrm & 7U) == 4 ? take() & 7U : modrm & 7U;
    layout_.rip_relative = mode == 0 && (modrm & 7U) == 5;
    if (mode == 1) layout_.displacement = field(1);
    if (mode == 2 || (mode == 0 && base == 5)) layout_.displacement = field(4);
    return modrm >> 3U & 7U;
  }

  unsigned immediate_size(char form, unsigned operation) const {
    const unsigned operand = short_operand_ && !layout_.wide ? 2 : 4;
    switch (form) {
      case 'b':
      case 'B':
      case 'r':
        return 1;
      case 'w':
        return 2;
      case 'e':
        return 3;
      case 'R':
        return 4;
      case 'z':
      case 'Z':
        return operand;
      case 'v':
        return layout_.wide ? 8 : operand;
      case 'f':
        return operation < 2 ? 1 : 0;
      case 'F':
        return operation < 2 ? operand : 0;
      default:
        return 0;
    }
  }

  std::string_view code_;
  std::size_t at_ = 0;
  InstructionLayout layout_;
  bool short_operand_ = false;
  bool short_address_ = false;
};

}  // namespace

std::optional<InstructionLayout> lay_out_instruction(std::string_view code) {
  return InstructionReader(code).read();
}

}  // namespace kheat::isa::x86
