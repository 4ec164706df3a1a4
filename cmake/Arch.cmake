# The architecture to build for. KHEAT_ARCH names the one subfolder of each arch/ folder that is
# compiled. It is also what the kernel and libbpf call the architecture.

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  set(KHEAT_ARCH x86)
  set(KHEAT_DEBIAN_ARCH amd64)
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  set(KHEAT_ARCH arm64)
  set(KHEAT_DEBIAN_ARCH arm64)
else()
  message(FATAL_ERROR "cannot build kheat for ${CMAKE_SYSTEM_PROCESSOR}: daemon/arch/ and bpf/arch/ "
    "have no folder for it. Build for x86_64 or aarch64, or add the architecture as "
    "docs/architecture.md says.")
endif()

# With `-target bpf`, clang does not define the host's macro, which the kernel's headers need.
set(KHEAT_BPF_ARCH_FLAGS -D__TARGET_ARCH_${KHEAT_ARCH} -D__${CMAKE_SYSTEM_PROCESSOR}__)
