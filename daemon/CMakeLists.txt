# Each folder links only folders that come before it.
foreach(layer base process model fold isa arch kernel helper symbols collect store perf_data query export
    post push alerts server config service app)
  add_subdirectory(${layer})
endforeach()

kheat_never_link(kheat_export "a view is a function of an archive, on any machine"
  kheat_kernel kheat_store)
kheat_never_link(kheatd "users' files are opened and parsed in kheat-helper"
  kheat_helper_files kheat_helper_parse kheat_sandbox
  PkgConfig::elfutils dw ${KHEAT_IBERTY} iberty PkgConfig::capstone capstone)
