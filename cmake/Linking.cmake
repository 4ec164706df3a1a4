# The libraries that a portable build links in its own way. Layers name them lib::NAME.

add_subdirectory(cmake/portable)
if(KHEAT_PORTABLE)
  return()
endif()

# kheat_system_library(NAME LIBRARY)
function(kheat_system_library name library)
  add_library(lib::${name} INTERFACE IMPORTED)
  target_link_libraries(lib::${name} INTERFACE ${library})
endfunction()

kheat_system_library(bpf PkgConfig::libbpf)
kheat_system_library(curl CURL::libcurl)
kheat_system_library(fmt fmt::fmt)
kheat_system_library(iberty ${KHEAT_IBERTY})
kheat_system_library(ncurses PkgConfig::ncursesw)
kheat_system_library(protobuf protobuf::libprotobuf)
kheat_system_library(spdlog spdlog::spdlog)
kheat_system_library(toml tomlplusplus::tomlplusplus)
