// The values of `isa` in the record of kvm_exit: whose list of reasons applies.
#pragma once

#define ISA_VMX 1  // Intel
#define ISA_SVM 2  // AMD
