#pragma once

struct btf;

// For each type that an object relocates, libbpf goes through all of the kernel's 150,000 types.
// That is a millisecond each time, and more if it goes on to the modules. So it is given a file
// with only the types that the object can mean.
namespace kheat {

// The types of `kernel` that are named as one in `object` is, and all that they contain. Every
// pointer becomes a pointer to void, since relocation never follows one. The ids are new, so
// bpf_core_type_id_kernel() cannot be used. Null, with errno set, on failure. The caller owns it.
btf* used_types(const btf* object, const btf* kernel);

// Writes those of the running kernel. Throws Error.
void write_used_types(const btf* object, int file);

}  // namespace kheat
