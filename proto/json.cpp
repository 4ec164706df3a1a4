#include "proto/json.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

#include "common/text.h"
#include "common/time.h"

namespace kheat {
namespace {

using Json = nlohmann::ordered_json;
using Field = google::protobuf::FieldDescriptor;
using Proto = google::protobuf::Message;

constexpr std::string_view kMomentSuffix = "_unix_ns";
constexpr int kSingular = -1;

void add_fields(const Proto& message, Json& object);

// Rounds to a multiple of 1 / `scale`, since further digits would suggest a precision that the
// measurements lack.
Json rounded_number(double value, double scale) {
  constexpr double kLargestRounded = 1e6;
  return std::abs(value) < kLargestRounded ? std::round(value * scale) / scale : value;
}

Json value_of(const Proto& message, const Field* field, int index) {
  const google::protobuf::Reflection& from = *message.GetReflection();
  const auto get = [&](auto singular, auto repeated) {
    return index == kSingular ? (from.*singular)(message, field)
                              : (from.*repeated)(message, field, index);
  };
  using From = google::protobuf::Reflection;
  switch (field->cpp_type()) {
    case Field::CPPTYPE_INT32:
      return get(&From::GetInt32, &From::GetRepeatedInt32);
    case Field::CPPTYPE_UINT32:
      return get(&From::GetUInt32, &From::GetRepeatedUInt32);
    case Field::CPPTYPE_UINT64:
      return get(&From::GetUInt64, &From::GetRepeatedUInt64);
    case Field::CPPTYPE_BOOL:
      return get(&From::GetBool, &From::GetRepeatedBool);
    case Field::CPPTYPE_FLOAT:
      return rounded_number(get(&From::GetFloat, &From::GetRepeatedFloat), 1e6);
    case Field::CPPTYPE_DOUBLE:
      return rounded_number(get(&From::GetDouble, &From::GetRepeatedDouble), 1e9);
    case Field::CPPTYPE_ENUM:
      return lower_case(get(&From::GetEnum, &From::GetRepeatedEnum)->name());
    case Field::CPPTYPE_INT64: {
      const std::int64_t number = get(&From::GetInt64, &From::GetRepeatedInt64);
      if (!field->name().ends_with(kMomentSuffix)) return number;
      return number == 0 ? Json() : Json(format_rfc3339(wall_from_ns(number)));
    }
    case Field::CPPTYPE_STRING: {
      std::string text = get(&From::GetString, &From::GetRepeatedString);
      return field->type() == Field::TYPE_BYTES ? to_hex(text) : std::move(text);
    }
    case Field::CPPTYPE_MESSAGE:
      break;
  }
  Json object = Json::object();
  add_fields(index == kSingular ? from.GetMessage(message, field)
                                : from.GetRepeatedMessage(message, field, index),
             object);
  return object;
}

Json map_of(const Proto& message, const Field* field) {
  const google::protobuf::Reflection& from = *message.GetReflection();
  std::map<std::string, Json> sorted;
  for (int i = 0; i < from.FieldSize(message, field); ++i) {
    const Proto& entry = from.GetRepeatedMessage(message, field, i);
    const Json key = value_of(entry, field->message_type()->map_key(), kSingular);
    sorted[key.is_string() ? key.get<std::string>() : key.dump()] =
        value_of(entry, field->message_type()->map_value(), kSingular);
  }
  return sorted;
}

// Turns a flat list with `parent` indexes into a tree. Parents come before their children, so a
// backward pass completes each node before moving it into its parent.
Json nested(Json nodes) {
  std::vector<Json> children(nodes.size(), Json::array());
  Json roots = Json::array();
  for (std::size_t i = nodes.size(); i-- > 0;) {
    Json& node = nodes[i];
    const std::size_t parent = node.value("parent", i);
    node.erase("parent");
    std::reverse(children[i].begin(), children[i].end());
    node["children"] = std::move(children[i]);
    (parent < i ? children[parent] : roots).push_back(std::move(node));
  }
  std::reverse(roots.begin(), roots.end());
  return roots;
}

Json list_of(const Proto& message, const Field* field) {
  Json list = Json::array();
  for (int i = 0; i < message.GetReflection()->FieldSize(message, field); ++i) {
    list.push_back(value_of(message, field, i));
  }
  const Field* parent =
      field->message_type() != nullptr ? field->message_type()->FindFieldByName("parent") : nullptr;
  if (parent == nullptr || parent->cpp_type() != Field::CPPTYPE_UINT32) return list;
  return nested(std::move(list));
}

void add_fields(const Proto& message, Json& object) {
  const google::protobuf::Reflection& from = *message.GetReflection();
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const Field* field = message.GetDescriptor()->field(i);
    std::string key(field->name());
    if (key.ends_with(kMomentSuffix)) key.resize(key.size() - kMomentSuffix.size());

    if (key.starts_with("other_") && field->is_repeated() && from.FieldSize(message, field) == 0) {
      continue;
    }
    if (field->is_map()) {
      object[key] = map_of(message, field);
    } else if (field->is_repeated()) {
      // Only the core kernel has parts.
      const bool optional =
          key == "trend" || key == "hosts" || (key == "parts" && object["kind"] != "vmlinux");
      if (!optional || from.FieldSize(message, field) > 0) {
        object[key] = list_of(message, field);
      }
    } else if (field->has_presence() && !from.HasField(message, field)) {
      continue;
    } else if (key == "coverage") {
      add_fields(from.GetMessage(message, field), object);
    } else {
      object[key] = value_of(message, field, kSingular);
    }
  }
}

}  // namespace

std::string to_json(const google::protobuf::Message& answer,
                    const std::map<std::string, std::string>& more) {
  Json object = Json::object();
  add_fields(answer, object);
  for (const auto& [key, text] : more) object[key] = text;
  // Escapes everything but ASCII, so that no name can send control characters to a terminal.
  return object.dump(-1, ' ', true, Json::error_handler_t::replace) + '\n';
}

}  // namespace kheat
