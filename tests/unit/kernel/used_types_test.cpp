#include "daemon/kernel/bpf/used_types.h"

#include <bpf/btf.h>
#include <gtest/gtest.h>

#include <cstdint>

#include "daemon/kernel/bpf/bpf_objects.h"

namespace kheat {
namespace {

// struct task { int pid; struct file* file; const clocks_t clocks[3]; }, and types beside it.
BpfTypes made_up_kernel() {
  BpfTypes owner = owned_types(btf__new_empty());
  btf* types = owner.get();
  const int file = btf__add_struct(types, "file", 0);
  const int number = btf__add_int(types, "int", 4, BTF_INT_SIGNED);
  const int clocks = btf__add_struct(types, "clocks", 8);
  btf__add_field(types, "started", number, 32, 0);
  const int constant = btf__add_const(types, btf__add_typedef(types, "clocks_t", clocks));
  const int array = btf__add_array(types, number, constant, 3);
  const int pointer = btf__add_ptr(types, file);
  btf__add_struct(types, "task", 40);
  btf__add_field(types, "pid", number, 0, 0);
  btf__add_field(types, "file", pointer, 64, 0);
  btf__add_field(types, "clocks", array, 128, 0);
  btf__add_enum(types, "state", 4);
  btf__add_enum_value(types, "LIVE", 7);
  btf__add_struct(types, "task", 0);
  return owner;
}

BpfTypes used_by(const BpfTypes& object) {
  return owned_types(used_types(object.get(), made_up_kernel().get()));
}

BpfTypes object_with_struct(const char* name) {
  BpfTypes object = owned_types(btf__new_empty());
  btf__add_struct(object.get(), name, 0);
  return object;
}

const btf_type* type_named(const BpfTypes& types, const char* name, int kind) {
  const int id = btf__find_by_name_kind(types.get(), name, kind);
  return id > 0 ? btf__type_by_id(types.get(), id) : nullptr;
}

TEST(UsedTypes, StructureKeepsItsLayoutAndWhatItContains) {
  const BpfTypes used = used_by(object_with_struct("task___newer"));
  const btf_type* task = type_named(used, "task", BTF_KIND_STRUCT);
  ASSERT_NE(task, nullptr);
  ASSERT_EQ(btf_vlen(task), 3);
  const btf_member& member = btf_members(task)[2];
  EXPECT_EQ(text_at(used, member.name_off), "clocks");
  EXPECT_EQ(member.offset, 128U);
  EXPECT_EQ(btf__resolve_size(used.get(), member.type), 24);

  const btf_type* array = btf__type_by_id(used.get(), member.type);
  const btf_type* clocks =
      btf__type_by_id(used.get(), btf__resolve_type(used.get(), btf_array(array)->type));
  EXPECT_EQ(text_at(used, btf_members(clocks)->name_off), "started");
  EXPECT_EQ(btf_members(clocks)->offset, 32U);
}

TEST(UsedTypes, WhatIsOnlyPointedAtIsLeftOut) {
  const BpfTypes used = used_by(object_with_struct("task"));
  EXPECT_EQ(type_named(used, "file", BTF_KIND_STRUCT), nullptr);
  EXPECT_EQ(type_named(used, "state", BTF_KIND_ENUM), nullptr);
  const btf_member& file = btf_members(type_named(used, "task", BTF_KIND_STRUCT))[1];
  EXPECT_TRUE(btf_is_ptr(btf__type_by_id(used.get(), file.type)));
}

TEST(UsedTypes, EveryTypeOfOneNameIsKept) {
  const BpfTypes used = used_by(object_with_struct("task"));
  int tasks = 0;
  for (std::uint32_t id = 1; id < btf__type_cnt(used.get()); ++id) {
    if (text_at(used, btf__type_by_id(used.get(), id)->name_off) == "task") ++tasks;
  }
  EXPECT_EQ(tasks, 2);
}

TEST(UsedTypes, EnumKeepsItsValues) {
  const BpfTypes object = owned_types(btf__new_empty());
  btf__add_enum(object.get(), "state", 4);
  const BpfTypes used = used_by(object);
  const btf_type* state = type_named(used, "state", BTF_KIND_ENUM);
  ASSERT_NE(state, nullptr);
  EXPECT_EQ(btf_enum(state)->val, 7);
}

}  // namespace
}  // namespace kheat
