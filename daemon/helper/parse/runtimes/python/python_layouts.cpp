#include "daemon/helper/parse/runtimes/python/python.h"

namespace kheat::user {
namespace {

// Each version is given as what it changed. `interpreters` is an offset in _PyRuntime.
constexpr python_layout kPython39{.interpreters = 32,
                                  .pairing = PYTHON_BY_COUNT,
                                  .interpreter_threads = 8,
                                  .thread_id = 176,
                                  .thread_frame = 24,
                                  .frame_bytes = 112,
                                  .frame_previous = 24,
                                  .frame_code = 32,
                                  .frame_instruction = 104,
                                  .object_type = 8,
                                  .code_bytes = 128,
                                  .code_first_line = 40,
                                  .code_file = 104,
                                  .code_name = 112,
                                  .code_lines = 120,
                                  .text_length = 16,
                                  .text_ascii_data = 48,
                                  .text_wide_data = 72,
                                  .text_kind_shift = 2};

void change_to_310(python_layout& layout) {
  layout.pairing = PYTHON_BY_CFRAME;
  layout.thread_cframe = 48;
  layout.cframe_previous = 8;
  layout.frame_bytes = 104;
  layout.frame_instruction = 96;
}

void change_to_311(python_layout& layout) {
  layout.interpreters = 40;
  layout.pairing = PYTHON_BY_CFRAME_RUN;
  layout.interpreter_threads = 16;
  layout.thread_id = 152;
  layout.thread_frame = 0;
  layout.thread_cframe = 56;
  layout.cframe_frame = 8;
  layout.cframe_previous = 16;
  layout.frame_bytes = 64;
  layout.frame_previous = 48;
  layout.frame_instruction = 56;
  layout.code_bytes = 144;
  layout.code_first_line = 72;
  layout.code_file = 112;
  layout.code_name = 128;  // co_qualname
  layout.code_lines = 136;
  layout.code_instructions = 184;
}

void change_to_312(python_layout& layout) {
  layout.interpreter_threads = 72;
  layout.thread_id = 136;
  layout.cframe_frame = 0;
  layout.cframe_previous = 8;
  layout.frame_bytes = 72;
  layout.frame_previous = 8;
  layout.frame_code = 0;
  layout.frame_owner = 70;
  layout.code_first_line = 68;
  layout.code_version = 92;
  layout.code_instructions = 192;
  layout.text_ascii_data = 40;
  layout.text_wide_data = 56;
}

void change_to_313(python_layout& layout) {
  layout.pairing = PYTHON_BY_ENTRY_FRAME;
  layout.thread_cframe = 0;
  layout.code_instructions = 200;
}

void change_to_314(python_layout& layout) {
  layout.frame_bytes = 80;
  layout.frame_owner = 74;
  layout.code_instructions = 208;
}

// Without the GIL, every object's header is two words longer.
void remove_the_gil(python_layout& layout, unsigned minor) {
  for (__u16* offset :
       {&layout.object_type, &layout.code_bytes, &layout.code_first_line, &layout.code_file,
        &layout.code_name, &layout.code_lines, &layout.code_version, &layout.code_instructions,
        &layout.text_length, &layout.text_ascii_data, &layout.text_wide_data}) {
    *offset += 16;
  }
  if (minor < 14) return;
  layout.frame_copy = 72;
  layout.frame_owner = 78;
  layout.code_copies = 224;
  layout.code_bytes = layout.code_instructions = 232;
  layout.text_kind_shift = 8;
}

}  // namespace

std::optional<python_layout> python_layout_of(unsigned minor, bool free_threaded) {
  if (minor < 9 || minor > 14) return std::nullopt;
  python_layout layout = kPython39;
  if (minor >= 10) change_to_310(layout);
  if (minor >= 11) change_to_311(layout);
  if (minor >= 12) change_to_312(layout);
  if (minor >= 13) change_to_313(layout);
  if (minor >= 14) change_to_314(layout);
  if (free_threaded) remove_the_gil(layout, minor);
  return layout;
}

}  // namespace kheat::user
