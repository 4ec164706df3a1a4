# Runs at `cmake --install`, since only then is the prefix final. Given: source_dir, binary_dir,
# kheat (the command that runs the built client), bin_subdir and data_subdir.

set(prefix ${CMAKE_INSTALL_PREFIX})
cmake_path(ABSOLUTE_PATH prefix NORMALIZE)
string(REGEX REPLACE "/$" "" prefix "${prefix}")
cmake_path(ABSOLUTE_PATH bin_subdir BASE_DIRECTORY "${prefix}/" OUTPUT_VARIABLE bindir)
cmake_path(ABSOLUTE_PATH data_subdir BASE_DIRECTORY "${prefix}/" OUTPUT_VARIABLE datadir)
if(prefix MATCHES "^(/usr|/usr/local)?$")
  set(system_wide TRUE)
  set(config_dir /etc/kheat)
else()
  set(system_wide FALSE)
  set(config_dir ${prefix}/etc/kheat)
endif()
set(config_file ${config_dir}/kheatd.toml)

# Made anew, since an earlier install may have left them as root's.
set(generated kheatd.service kheat.1 kheat kheat.fish _kheat)
list(TRANSFORM generated PREPEND ${binary_dir}/)
file(REMOVE ${generated})

configure_file(${source_dir}/kheatd.service.in ${binary_dir}/kheatd.service @ONLY)
file(INSTALL ${binary_dir}/kheatd.service DESTINATION ${prefix}/lib/systemd/system)
if(EXISTS "$ENV{DESTDIR}${config_file}")
  message(STATUS "Keeping: $ENV{DESTDIR}${config_file}")
else()
  file(INSTALL ${source_dir}/kheatd.toml DESTINATION ${config_dir})
endif()

# install_generated(FORMAT FOLDER NAME): the client describes its own commands.
macro(install_generated format folder name)
  execute_process(COMMAND ${kheat} generate ${format}
    OUTPUT_FILE ${binary_dir}/${name} COMMAND_ERROR_IS_FATAL ANY)
  file(INSTALL ${binary_dir}/${name} DESTINATION ${datadir}/${folder}
    FILE_PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
endmacro()
install_generated(man man/man1 kheat.1)
install_generated(bash bash-completion/completions kheat)
install_generated(fish fish/vendor_completions.d kheat.fish)
if(prefix STREQUAL "/usr")
  install_generated(zsh zsh/vendor-completions _kheat)
else()
  install_generated(zsh zsh/site-functions _kheat)
endif()

if(system_wide AND "$ENV{DESTDIR}" STREQUAL "")
  # The unit cannot start without its group.
  execute_process(COMMAND systemd-sysusers ${source_dir}/kheat.conf)
  message(STATUS "To start it: systemctl daemon-reload && systemctl enable --now kheatd")
endif()
