#pragma once

#include <string>
#include <string_view>

// Which package of a distribution holds debug files. Each function takes the text of
// /etc/os-release, and returns a sentence.
namespace kheat::code {

std::string kernel_debug_advice(std::string_view os_release, std::string_view kernel_release);

// For a file of the distribution's own. `package` is empty where its owner is not known.
std::string package_debug_advice(std::string_view os_release, std::string_view package);

// Whether dpkg lists all the distribution's files, so that any other was built by hand.
bool uses_dpkg(std::string_view os_release);

}  // namespace kheat::code
