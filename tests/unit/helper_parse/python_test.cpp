#include "daemon/helper/parse/runtimes/python/python.h"

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <array>

#include "daemon/base/files.h"
#include "daemon/base/mapped_bytes.h"

namespace kheat::user {
namespace {

using namespace std::string_view_literals;
using PythonLines = std::vector<PythonLine>;

// Each table is CPython's own for a function with a gap of 200 lines, beside what `dis` makes of
// it.
TEST(PythonLineTables, GiveTheLinesThatPythonGives) {
  EXPECT_EQ(python_lines(9, "\x00\x01\x04\x7f\x00\x4a\x0a\x01\xff\x00\x47\x01"sv, 1),
            (PythonLines{{0, 2}, {2, 203}, {7, 204}, {170, 205}}));
  EXPECT_EQ(python_lines(10, "\x04\x01\x00\x7f\x08\x4a\xfe\x01\x48\x00\x04\x01"sv, 1),
            (PythonLines{{0, 2}, {2, 203}, {6, 204}, {169, 205}}));
  EXPECT_EQ(python_lines(13,
                         "\x80\x00\xd8\x08\x09\x80\x41\xf3\x52\x06\x00\x0e\x0f\x88\x01\xd8\x08\x09"
                         "\x89\x06\x8a\x01\xf1\x03\x00\x0e\x0f\xe0\x0b\x0c\x80\x48"sv,
                         1),
            (PythonLines{{0, 1}, {1, 2}, {3, 203}, {8, 204}, {14, 203}, {16, 205}}));
}

RC_GTEST_PROP(PythonLineTables, AreInOrderWhateverTheirBytes, (const std::string& table)) {
  const PythonLines lines = python_lines(*rc::gen::inRange(9U, 15U), table, 1);
  RC_ASSERT(std::ranges::is_sorted(lines, {}, &PythonLine::instruction));
}

// The memory of a CPython 3.10 with one code object, whose addresses are offsets in a file.
class PythonHeap {
 public:
  static constexpr std::uint64_t kCode = 512, kName = 1024, kFile = 1280, kLines = 1536;

  PythonHeap() {
    put_object(kCode, 64, "code");
    put(kCode, std::uint64_t{1});
    put(kCode + layout_.code_first_line, 7);
    put(kCode + layout_.code_file, std::array{kFile, kName, kLines});
    put_text(kName, "knead");
    put_text(kFile, "job.py");
    put_object(kLines, 192, "bytes");
    put(kLines + layout_.text_length, std::array<std::uint64_t, 3>{2, 0, 0x0104});
  }

  template <typename Value>
  void put(std::uint64_t address, const Value& value) {
    std::memcpy(&bytes_[address], &value, sizeof value);
  }

  void put_text(std::uint64_t address, const std::string& text) {
    put_object(address, 128, "str");
    put(address + layout_.text_length, std::array<std::uint64_t, 3>{text.size(), 0, 0x64});
    bytes_.replace(address + layout_.text_ascii_data, text.size(), text);
  }

  // As the walker would ask for the object as it was made.
  ScriptCode read() const {
    const auto stamp_of = [](const std::string& text) {
      std::array<__u64, PYTHON_STAMPED_WORDS> words{};
      std::memcpy(words.data(), text.data(), text.size());
      return python_text_stamp(words.data(), text.size());
    };
    const python_code_fields fields{64, kName, kFile, kLines, 7, 0};
    const __u64 stamp = mix(mix(python_code_stamp(&fields), stamp_of("knead")), stamp_of("job.py"));
    const UniqueFd file = memory_file();
    write_all(file.get(), bytes_);
    const ReadScripts request{.language = RUNTIME_PYTHON,
                              .state = bytes_of_struct(PythonBuild{layout_, 10}),
                              .objects = {{.address = kCode, .stamp = stamp}}};
    return read_in_memory(request, ProcessMemory(file.get())).codes.at(0);
  }

 private:
  void put_object(std::uint64_t address, std::uint64_t type, const std::string& type_name) {
    put(address + layout_.object_type, type);
    put(type + 24, type + 32);
    bytes_.replace(type + 32, type_name.size(), type_name);
  }

  python_layout layout_ = python_layout_of(10, false).value();
  std::string bytes_ = std::string(2048, '\0');
};

TEST(PythonCodeObject, GivesItsNameFileAndLines) {
  const ScriptCode code = PythonHeap().read();
  EXPECT_THAT(code.functions, testing::ElementsAre(ScriptFunction{"knead", "job.py", 7}));
  EXPECT_THAT(code.places,
              testing::ElementsAre(ScriptPlace{0, 7}, ScriptPlace{0, 8}, ScriptPlace{}));
}

TEST(PythonCodeObject, AnotherAtTheSameAddressesGivesNoName) {
  PythonHeap heap;
  heap.put_text(PythonHeap::kName, "knoad");
  EXPECT_TRUE(heap.read().spans.empty());
}

TEST(PythonCodeObject, OneThatIsFreedGivesNoLines) {
  PythonHeap heap;
  heap.put(PythonHeap::kCode, std::uint64_t{0x7f1234567000});
  EXPECT_THAT(heap.read().places, testing::ElementsAre(ScriptPlace{}));
}

RC_GTEST_PROP(PythonCodeObject, DamageGivesTheTrueNameOrNone, ()) {
  PythonHeap heap;
  for (int left = *rc::gen::inRange(1, 40); left > 0; --left) {
    heap.put(*rc::gen::resize(100, rc::gen::inRange(0, 2048)), *rc::gen::arbitrary<std::uint8_t>());
  }
  for (const ScriptFunction& function : heap.read().functions) {
    RC_ASSERT((function == ScriptFunction{"knead", "job.py", 7}));
  }
}

}  // namespace
}  // namespace kheat::user
