#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kheat {

// Indexes into one Catalog's tables. Index 0 of every table is its empty entry, "none".
using ImageId = std::uint32_t;
using FunctionId = std::uint32_t;
using FrameId = std::uint32_t;
using StackId = std::uint32_t;
using ThreadId = std::uint32_t;
using LabelId = std::uint32_t;
using WorkId = std::uint32_t;
inline constexpr std::uint32_t kNone = 0;

// The hash of an attachment's content (see Blob), the same in every catalog. 0 is none.
using BlobId = std::uint64_t;

// Names that stand where there is no code to name.
inline constexpr std::string_view kUnknownName = "[unknown]";
inline constexpr std::string_view kTruncatedName = "[truncated]";
inline constexpr std::string_view kOtherName = "[other]";
inline constexpr std::string_view kGuestName = "[guest]";

// The numbers are stored in history. A `builtin` has no functions: they are those of vmlinux that
// it owns.
enum class ImageKind : std::uint8_t { unknown, vmlinux, module, bpf, trampoline, user, builtin };

std::string_view name_of(ImageKind kind);
std::optional<ImageKind> image_kind_named(std::string_view name);

// Kernel code that can be loaded and unloaded. Alerts watch it, and it is charged for the core
// kernel work that it asks for.
inline bool is_loadable(ImageKind kind) {
  return kind == ImageKind::module || kind == ImageKind::bpf || kind == ImageKind::trampoline;
}

// One build of a body of code. Views identify it by kind and name alone, so reloads merge.
struct Image {
  ImageKind kind = ImageKind::unknown;
  bool kernel = false;   // runs in kernel mode; tells the two [unknown] images apart
  std::string name;      // as lsmod spells it, a BPF program's own, or a file's base name
  std::string build_id;  // hex; a BPF program's tag; empty if there is none
  std::string path;      // a user file, as its process sees it

  bool operator==(const Image&) const = default;
};

// What a function is written in. The numbers are stored in history, and a later release may add
// some.
enum class Language : std::uint8_t { native, python, java, javascript };

struct Function {
  ImageId image = kNone;
  std::string name;  // empty where no symbol covers the code
  // The offset in the image of its first byte, or of the sampled byte if its start is unknown.
  std::uint64_t offset = 0;
  std::uint32_t size = 0;  // 0 if unknown
  BlobId code = 0;         // its machine code, if that was kept
  LabelId owner = kNone;   // its part of the kernel, if that is known: see owner.h
  LabelId file = kNone;    // its source file, if that is known
  Language language = Language::native;
  // Native code that a compiler put into the frame above. `offset` is then its first line. Only a
  // query makes such functions, from debug information, and none is stored.
  bool inlined = false;

  bool operator==(const Function&) const = default;
};

// A place in an image: where a sample hit, or where a call returns to. Never an absolute address.
struct Frame {
  FunctionId function = kNone;
  std::uint32_t line = 0;  // in its function's source file; 0 if it is not known
  std::uint64_t offset = 0;

  bool operator==(const Frame&) const = default;
};

// Stacks form a tree, so common callers are stored once. A stack is the id of its leaf's node.
// A caller's id is always smaller than its callees', so one pass in order visits roots first.
struct StackNode {
  StackId caller = kNone;
  FrameId frame = kNone;

  bool operator==(const StackNode&) const = default;
};

// A dimension that history has dropped is 0 or kNone. The idle task is pid 0, named "idle".
struct Thread {
  std::uint32_t pid = 0;
  std::uint32_t tid = 0;
  LabelId process_name = kNone;
  LabelId name = kNone;
  LabelId cgroup = kNone;     // its path, such as "/system.slice/cron.service"
  LabelId container = kNone;  // the names of those that the cgroup is in
  LabelId pod = kNone;
  bool on_behalf = false;  // a kernel worker, and `cgroup` is the one that it works for

  bool operator==(const Thread&) const = default;
};

// The numbers are stored in history. `unknown` is for samples that were stored without owners.
enum class Subsystem : std::uint8_t {
  unknown,
  other,
  memory,
  network,
  filesystem,
  block,
  scheduler,
  process,
  time,
  security,
  crypto,
  interrupts,
  tracing,
  virtualization,
  drivers,
  entry,
};

using Signs = std::uint32_t;  // see signs.h

// What kind of work the kernel did in a row. It is read from the whole stack (see work.h), and
// folding never changes it. So every total by one of these is exact in all of history.
struct Work {
  Subsystem subsystem = Subsystem::unknown;
  ImageId builtin = kNone;  // the one nearest to the leaf, in a row that vmlinux is charged for
  LabelId entry = kNone;    // a system call's name, or another way into the kernel
  Signs signs = 0;

  bool operator==(const Work&) const = default;
};

// Everything that rows refer to. Made by a CatalogBuilder and never changed afterwards, so any
// thread may read it. Neighbouring windows can share one. All its text is valid UTF-8.
struct Catalog {
  std::vector<Image> images{Image{}};
  std::vector<Function> functions{Function{}};
  std::vector<Frame> frames{Frame{}};
  std::vector<StackNode> stacks{StackNode{}};
  std::vector<Thread> threads{Thread{}};
  std::vector<std::string> labels{std::string{}};
  std::vector<Work> works{Work{}};

  // The function at the leaf of a stack, and its image.
  FunctionId function_of(StackId stack) const { return frames[stacks[stack].frame].function; }
  ImageId image_of(StackId stack) const { return functions[function_of(stack)].image; }

  // The function's name, or "image+0xoffset" where it has none.
  std::string display_name(FunctionId function) const;

  bool operator==(const Catalog&) const = default;
};

}  // namespace kheat
