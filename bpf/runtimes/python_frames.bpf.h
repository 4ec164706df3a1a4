// Reads the current thread's chain of Python frames.
#pragma once

#include "bpf/runtimes/python.h"
#include "bpf/runtimes/script_walk.bpf.h"

_Static_assert(sizeof(struct python_layout) <= SCRIPT_LAYOUT_WORDS * sizeof(__u64), "");

#define PYTHON_MOST_THREADS 512
// From 3.11 on a frame mostly lies right above its caller's, so one read gets several.
#define PYTHON_BLOCK_BYTES 1024
// pthread_self() is the thread pointer on x86-64, and lies a little below it on arm64.
#define PYTHON_THREAD_POINTER_SLACK 4096
// In place of a host: the frame is run by the next native frame of the loop.
#define PYTHON_NEXT_LOOP 1

struct python_walk {
  __u64 thread_pointer;
  __u64 interpreter, thread;               // how far the search for the thread has come
  __u64 frame, cframe;                     // the next to read
  __u64 code, instruction, bytecode_copy;  // of the frame that was read last
  __u64 run_ends_at;                       // the frame that the next outer call of the loop runs
  __u64 native_sp;                         // of the native frame that was recorded last
  __u64 native_pc;
  __u32 is_read;
  __u32 is_adrift;  // the native walk has ended, so the remaining frames stand alone
  __u32 count;
  __u32 cframes;                // how many have been taken
  __u32 spare_loops, spare_at;  // native frames of the loop that were left without a Python frame
  __u64 first_host;             // the word that the first Python frame has replaced
  __u32 run_start;              // the first of the frames that share a native frame
  __u32 next;                   // the first that is not on the stack yet
  __u64 word;
  __u64 copy[PYTHON_CODE_BYTES / sizeof(__u64)];
  // A string from its length on: length, hash, state, before 3.12 one more word, and ASCII text.
  __u64 text[4 + PYTHON_STAMPED_WORDS];
  __u64 block_at, last_in_block;  // its address, and that of the last frame that it holds whole
  __u64 block[(PYTHON_BLOCK_BYTES + PYTHON_FRAME_BYTES) / sizeof(__u64)];
  __u64 frames[USER_STACK_DEPTH];
  // An address inside the native frame that runs the frame; 0 if that runs the frame before too.
  // Once the frame is on the stack, this is its depth.
  __u64 hosts[USER_STACK_DEPTH];
};

CPU_ARRAY(python_walks, struct python_walk, 1);

static __always_inline const struct python_layout* python_layout_of(
    const struct script_walk* script) {
  return (const void*)script->layout;
}

// Copies the start of an object, for copied_word().
static __always_inline bool copy_object(struct python_walk* python, __u64 address, __u64 bytes) {
  PIN(bytes);
  return bytes <= sizeof(python->copy) &&
         bpf_probe_read_user(python->copy, bytes, (void*)address) == 0;
}

// The bytes of the copy from this offset to the end of their word.
static __always_inline __u64 copied_word(const struct python_walk* python, __u64 offset) {
  PIN(offset);
  return python->copy[offset % sizeof(python->copy) / 8] >> offset % 8 * 8;
}

// 0 if it cannot be read.
static __always_inline __u64 python_word_at(struct python_walk* python, __u64 address) {
  bpf_probe_read_user(&python->word, sizeof(python->word), (void*)address);
  return python->word;
}

// Returns 1 if `thread` is the current thread's state and has frames: it then sets `frame` and
// `cframe`. A thread has a state for each interpreter that it has entered. Otherwise `thread` moves
// to the next state, or to 0.
__noinline int try_python_thread(__u32 place) {
  struct python_walk* python = element_at(python_walks, place, 0);
  const struct script_walk* script = script_walk_at(place);
  if (!python || !script) return 0;
  const struct python_layout* layout = python_layout_of(script);
  const __u64 thread = python->thread;
  python->thread = 0;
  if (!copy_object(python, thread, layout->thread_id + 8)) return 0;
  const struct python_thread_links* links = (const void*)python->copy;
  python->thread = links->next;
  const __u64 id = copied_word(python, layout->thread_id);
  if (python->thread_pointer - id >= PYTHON_THREAD_POINTER_SLACK) return 0;
  python->cframe = layout->thread_cframe ? copied_word(python, layout->thread_cframe) : 0;
  python->frame = layout->thread_frame
                      ? copied_word(python, layout->thread_frame)
                      : python_word_at(python, python->cframe + layout->cframe_frame);
  // A state that has been freed is in no list.
  const __u64 link = links->previous
                         ? links->previous + __builtin_offsetof(struct python_thread_links, next)
                         : links->interpreter + layout->interpreter_threads;
  if (python->frame == 0 || python_word_at(python, link) != thread) return 0;
  python->thread = thread;
  return 1;
}

// Looks at one more state. Returns 1 if it is the one, and -1 if none is left.
__noinline int search_python_threads(__u32 place) {
  struct python_walk* python = element_at(python_walks, place, 0);
  const struct script_walk* script = script_walk_at(place);
  if (!python || !script) return -1;
  const struct python_layout* layout = python_layout_of(script);
  if (python->thread == 0) {
    if (python->interpreter == 0) return -1;
    python->thread = python_word_at(python, python->interpreter + layout->interpreter_threads);
    python->interpreter = python_word_at(python, python->interpreter + layout->interpreter_next);
  }
  return try_python_thread(place);
}

// Sets `frame` and `cframe`. Returns 0 if the thread runs no Python code.
__noinline int find_python_thread(__u32 place) {
  struct python_walk* python = element_at(python_walks, place, 0);
  const struct script_walk* script = script_walk_at(place);
  if (!python || !script) return 0;
  python->thread_pointer = thread_pointer_of(current_task());
  __u64* hint = script_hint(script, python->thread_pointer);
  if (!hint) return 0;
  python->thread = *hint;
  if (python->thread != 0 && try_python_thread(place)) return 1;
  python->thread = 0;
  python->interpreter = python_word_at(python, python_layout_of(script)->interpreters);
  for (int i = 0; i < PYTHON_MOST_THREADS; i++) {
    const int found = search_python_threads(place);
    if (found == 0) continue;
    if (found < 0) return 0;
    *hint = python->thread;
    return 1;
  }
  return 0;
}

// The stamp of a string's text, or 0.
__noinline __u64 stamp_python_text(__u32 place, __u64 address) {
  struct python_walk* python = element_at(python_walks, place, 0);
  const struct script_walk* script = script_walk_at(place);
  if (!python || !script) return 0;
  const struct python_layout* layout = python_layout_of(script);
  // One read gets most strings whole. It may reach past a short one into a page that is absent.
  const __u64 start = address + layout->text_length;
  const bool has_text = bpf_probe_read_user(python->text, sizeof(python->text), (void*)start) == 0;
  if (!has_text && bpf_probe_read_user(python->text, 3 * sizeof(__u64), (void*)start)) return 0;
  const __u32 state = python->text[2] >> layout->text_kind_shift;
  const __u64 bytes = python->text[0] * (state & 7);
  const __u64 data = address + (state & 16 ? layout->text_ascii_data : layout->text_wide_data);
  __u64* words = data == start + 3 * sizeof(__u64) ? &python->text[3] : &python->text[4];
  if (!has_text || !(state & 16) || bytes > PYTHON_STAMPED_BYTES) {
    __u64 tail = bytes;
    PIN(tail);
    if (tail > PYTHON_STAMPED_BYTES) tail = PYTHON_STAMPED_BYTES;
    if (bpf_probe_read_user(words, tail, (void*)(data + bytes - tail))) return 0;
  }
  return python_text_stamp(words, bytes);
}

// Returns 0, for the callers that end with it. Nothing follows a gap.
static __always_inline int add_python_frame(struct python_walk* python, __u64 word) {
  __u64 count = python->count;
  PIN(count);
  python->frames[count % USER_STACK_DEPTH] = word;
  python->count = count + 1;
  if (word == STACK_GAP) python->frame = 0;
  return 0;
}

// The word for a code object, whose header it leaves in `copy`. STACK_GAP if it cannot be read, and
// 0 if it is no code of the script.
static __always_inline __u64 read_python_code(__u32 place, struct python_walk* python,
                                              struct script_walk* script, __u64 code) {
  const struct python_layout* layout = python_layout_of(script);
  if (!copy_object(python, code, layout->code_bytes)) return STACK_GAP;
  const struct python_code_fields fields = {
      .type = copied_word(python, layout->object_type),
      .name = copied_word(python, layout->code_name),
      .file = copied_word(python, layout->code_file),
      .lines = copied_word(python, layout->code_lines),
      .first_line = copied_word(python, layout->code_first_line),
      .version = layout->code_version ? copied_word(python, layout->code_version) : 0};
  // The frame that checks what __init__ returns.
  if (layout->code_version && fields.version == 0 && fields.first_line == 0) return 0;
  struct script_object* object = &script->request.object;
  *object = (struct script_object){.address = code, .stamp = python_code_stamp(&fields)};
  object->stamp = mix(object->stamp, stamp_python_text(place, fields.name));
  __u64 file = noted(script, fields.file);
  if (file == 0) file = take_note(script, fields.file, stamp_python_text(place, fields.file));
  object->stamp = mix(object->stamp, file);
  return take_note(script, code, script_code(place, script));
}

// Adds the frame that was read last to `frames`. Position 0 is before the first instruction.
__noinline int add_python_code(__u32 place) {
  struct python_walk* python = element_at(python_walks, place, 0);
  struct script_walk* script = script_walk_at(place);
  if (!python || !script) return 0;
  const struct python_layout* layout = python_layout_of(script);
  __u64 word = python->bytecode_copy ? 0 : noted(script, python->code);
  if (word == 0) word = read_python_code(place, python, script, python->code);
  if (word == 0) return 0;
  if (word == STACK_GAP) return add_python_frame(python, STACK_GAP);

  const __u64 instruction = python->instruction;
  const __u64 copy = python->bytecode_copy;
  __u64 position = (__s32)instruction + 1;
  if (layout->code_instructions) {
    const __u64 start =
        copy ? python_word_at(python, copied_word(python, layout->code_copies) + 8 + copy * 8)
             : python->code + layout->code_instructions;
    position = (instruction + 2 - start) / 2;
  } else if (layout->pairing == PYTHON_BY_COUNT) {
    position = (position + 1) / 2;
  }
  return add_python_frame(python, script_frame(word, position));
}

// Takes the next `cframe`, which lies in the native frame that runs the current Python frame.
static __always_inline __u64 take_cframe(struct python_walk* python,
                                         const struct python_layout* layout) {
  const __u64 host = python->cframe;
  python->cframes++;
  python->cframe = python_word_at(python, host + layout->cframe_previous);
  if (layout->pairing == PYTHON_BY_CFRAME_RUN) {
    python->run_ends_at = python_word_at(python, python->cframe + layout->cframe_frame);
  }
  // The outermost is part of the thread's state.
  return python->cframe ? host : 0;
}

// Makes `block` hold the frame.
static __always_inline bool copy_python_frame(struct python_walk* python,
                                              const struct python_layout* layout, __u64 frame) {
  if (frame >= python->block_at && frame <= python->last_in_block) return true;
  python->block_at = layout->code_instructions ? frame - frame % PYTHON_BLOCK_BYTES : frame;
  python->last_in_block = frame;
  __u64 bytes = frame - python->block_at + layout->frame_bytes;
  PIN(bytes);
  return bytes <= sizeof(python->block) &&
         bpf_probe_read_user(python->block, bytes, (void*)python->block_at) == 0;
}

// As copied_word(), for a field of that frame.
static __always_inline __u64 frame_word(const struct python_walk* python, __u64 frame,
                                        __u64 offset) {
  __u64 at = frame - python->block_at + offset;
  PIN(at);
  return at < sizeof(python->block) ? python->block[at / 8] >> at % 8 * 8 : 0;
}

// Reads `frame` and moves it to its caller. Returns 1 if it runs code, and -1 if there is no more.
__noinline int read_python_frame(__u32 place) {
  struct python_walk* python = element_at(python_walks, place, 0);
  const struct script_walk* script = script_walk_at(place);
  if (!python || !script) return -1;
  const struct python_layout* layout = python_layout_of(script);
  // A call of the loop publishes its `cframe` before it has filled it in. Its frames then do not
  // lead to its caller's, and it is left as a native frame.
  if (python->frame == 0 && python->run_ends_at != 0 && python->cframes == 1) {
    python->count = 0;
    python->frame = python->run_ends_at;
  }
  const __u64 frame = python->frame;
  __u64 count = python->count;
  PIN(count);
  if (count >= USER_STACK_DEPTH || frame == 0) return -1;
  python->hosts[count] = 0;
  if (layout->pairing == PYTHON_BY_COUNT) {
    python->hosts[count] = PYTHON_NEXT_LOOP;
  } else if (layout->pairing == PYTHON_BY_CFRAME || frame == python->run_ends_at) {
    python->hosts[count] = take_cframe(python, layout);
  }
  if (!copy_python_frame(python, layout, frame)) return add_python_frame(python, STACK_GAP);
  python->frame = frame_word(python, frame, layout->frame_previous);
  if (layout->frame_owner &&
      (__u8)frame_word(python, frame, layout->frame_owner) >= PYTHON_OWNED_BY_INTERPRETER) {
    // 3.12 has entry frames too, and fills them in last.
    if (layout->pairing == PYTHON_BY_CFRAME_RUN) {
      python->frame = python->run_ends_at;
      return 0;
    }
    __u64 start = python->run_start;
    PIN(start);
    python->hosts[start % USER_STACK_DEPTH] = frame;
    python->run_start = count;
    return 0;
  }
  // From 3.14 the low bits of a reference are flags.
  python->code = frame_word(python, frame, layout->frame_code) & ~7ULL;
  python->instruction = frame_word(python, frame, layout->frame_instruction);
  python->bytecode_copy =
      layout->frame_copy ? (__u32)frame_word(python, frame, layout->frame_copy) : 0;
  return 1;
}

// Fills `frames` and `hosts`, leaf first.
__noinline int read_python_frames(__u32 place) {
  struct python_walk* python = element_at(python_walks, place, 0);
  const struct script_walk* script = script_walk_at(place);
  if (!python || !script) return 0;
  python->is_read = 1;
  python->last_in_block = 0;
  python->run_start = python->cframes = 0;
  if (!find_python_thread(place)) return 0;
  const bool has_runs = python_layout_of(script)->pairing == PYTHON_BY_CFRAME_RUN;
  python->run_ends_at = has_runs ? python->frame : 0;
  // Entry frames take turns too, but so do the native frames that come with each.
  for (int i = 0; i < USER_STACK_DEPTH; i++) {
    const int read = read_python_frame(place);
    if (read < 0) return 0;
    if (read > 0) add_python_code(place);
  }
  // The chain is longer than any stack. Its last frames go to the next native frame of the loop.
  __u64 start = python->run_start;
  PIN(start);
  __u64* host = &python->hosts[start % USER_STACK_DEPTH];
  if (*host == 0) *host = PYTHON_NEXT_LOOP;
  __u64 count = python->count;
  PIN(count);
  if (count >= USER_STACK_DEPTH || python->frame == 0) return 0;
  python->hosts[count] = 0;
  return add_python_frame(python, STACK_GAP);
}
