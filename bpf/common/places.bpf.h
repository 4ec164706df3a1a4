// Memory for each CPU in use. The kernel's per-CPU maps take memory for every CPU that could ever
// exist, and a hypervisor may announce 240 of those to a machine that has 2.
//
// The daemon numbers the CPUs that an object serves from 0. That number is the CPU's place in the
// object's tables. All other CPUs have the place after the last.
#pragma once

#include "bpf/common/maps.bpf.h"

#define NO_PLACE 0xffff

SHARED_ARRAY(places, __u64);  // by CPU

static __always_inline __u32 own_place(void) {
  const __u64* place = element(&places, bpf_get_smp_processor_id());
  return place ? *place : NO_PLACE;
}

// `entries` for each place. The daemon knows these maps by their prefix, and sizes them.
#define CPU_ARRAY(name, entry, entries) \
  enum { name##_per_cpu = (entries) };  \
  DECLARE_MAP(cpu_##name, BPF_MAP_TYPE_ARRAY, BPF_F_MMAPABLE, __u32, entry, entries)

// Before Linux 5.12 a global function takes no pointers. It takes the place, and finds its memory.
#define element_at(name, place, index) element(&cpu_##name, (place)*name##_per_cpu + (index))
#define cpu_element(name, index) element_at(name, own_place(), index)
