#pragma once

#include <map>
#include <string>

namespace google::protobuf {
class Message;
}

namespace kheat {

// An answer as one line of JSON, with its newline. Keys are the fields' names, in their order, and
// counts are numbers. Beyond that:
// - a field called `coverage` is inlined;
// - `NAME_unix_ns` becomes `NAME`, in RFC 3339, or null for 0;
// - an `optional` or message field that is not set is left out, and so is an empty `trend`
//   or `other_*`;
// - an enum is its value's name in lower case, bytes are hex, and NaN is null;
// - in a list of messages that have a `parent` index, each goes into its parent's `children`.
// `more` holds further keys, with their text. All text must be valid UTF-8, as protobuf
// requires of a string field.
std::string to_json(const google::protobuf::Message& answer,
                    const std::map<std::string, std::string>& more = {});

}  // namespace kheat
