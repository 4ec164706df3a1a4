// The tracepoint of dropper.c. The kernel's macros read this file several times.
#undef TRACE_SYSTEM
#define TRACE_SYSTEM dropper

#if !defined(DROPPER_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define DROPPER_TRACE_H

#include <linux/tracepoint.h>

TRACE_EVENT(dropper_dropped, TP_PROTO(int number), TP_ARGS(number),
            TP_STRUCT__entry(__field(int, number)), TP_fast_assign(__entry->number = number;),
            TP_printk("%d", __entry->number));

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE dropper_trace
#include <trace/define_trace.h>
