#pragma once

#include <string>

#include "kheat/v1/module.pb.h"

// The answers of module.proto, for people.
namespace kheat {

std::string module_text(const v1::ModuleAnswer& answer);
std::string unused_modules_text(const v1::UnusedModulesAnswer& answer);

}  // namespace kheat
