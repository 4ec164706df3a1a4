#pragma once

#include "client/output/coverage.h"
#include "kheat/v1/profile.pb.h"

// Which standing limits bear on an answer.
namespace kheat {

Topics topics_of(const v1::TopAnswer& answer, const v1::Filter& filter);
Topics topics_of(const v1::ModulesAnswer& answer, const v1::Filter& filter);
Topics topics_of(const v1::TreeAnswer& answer, const v1::Filter& filter);

// Whether a module of this kind is known to run in the kernel.
bool is_kernel_kind(std::string_view kind);
bool is_script_kind(std::string_view kind);

// Whether the kernel has enough of the time for its blind spots to change a conclusion.
bool kernel_share_matters(double kernel_cores, double all_cores);

}  // namespace kheat
