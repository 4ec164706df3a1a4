#pragma once

#include <boost/pfr/core.hpp>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "common/time.h"
#include "daemon/base/byte_reader.h"

// Plain structs as bytes, field by field. Both ends are of one build, so there are no versions;
// but the bytes may come from a parser that a file has subverted, so reading checks every length.
namespace kheat::user {

class WireWriter {
 public:
  template <typename Value>
  void put(const Value& value) {
    if constexpr (std::is_arithmetic_v<Value>) {
      bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else {
      boost::pfr::for_each_field(value, [this](const auto& field) { this->put(field); });
    }
  }
  void put(Nanos time) { put(time.count()); }
  template <typename Clock>
  void put(std::chrono::time_point<Clock, Nanos> time) {
    put(ns_of(time));
  }
  void put(const std::string& text) {
    put(static_cast<std::uint32_t>(text.size()));
    bytes_ += text;
  }
  template <typename Item>
  void put(const std::vector<Item>& items) {
    put(static_cast<std::uint32_t>(items.size()));
    for (const Item& item : items) put(item);
  }
  template <typename... Choices>
  void put(const std::variant<Choices...>& choice) {
    put(static_cast<std::uint32_t>(choice.index()));
    std::visit([this](const auto& value) { this->put(value); }, choice);
  }

  std::string take() { return std::move(bytes_); }

 private:
  std::string bytes_;
};

class WireReader {
 public:
  explicit WireReader(std::string_view bytes) : in_(bytes) {}

  template <typename Value>
  void get(Value& value) {
    if constexpr (std::is_arithmetic_v<Value>) {
      value = in_.read<Value>();
    } else {
      boost::pfr::for_each_field(value, [this](auto& field) { this->get(field); });
    }
  }
  void get(bool& flag) { flag = in_.take(1) == "\1"; }
  void get(Nanos& time) { time = Nanos(in_.read<std::int64_t>()); }
  template <typename Clock>
  void get(std::chrono::time_point<Clock, Nanos>& time) {
    time = std::chrono::time_point<Clock, Nanos>(Nanos(in_.read<std::int64_t>()));
  }
  void get(std::string& text) { text = in_.take(count()); }
  template <typename Item>
  void get(std::vector<Item>& items) {
    for (std::uint32_t left = count(); left > 0 && in_.sound(); --left) get(items.emplace_back());
  }
  template <typename... Choices>
  void get(std::variant<Choices...>& choice) {
    const std::uint32_t index = count();
    choices_known_ = choices_known_ && index < sizeof...(Choices);
    std::uint32_t at = 0;
    ((at++ == index ? get(choice.template emplace<Choices>()) : void()), ...);
  }

  bool whole() const { return choices_known_ && in_.sound() && in_.done(); }

 private:
  std::uint32_t count() { return in_.read<std::uint32_t>(); }

  ByteReader in_;
  bool choices_known_ = true;
};

template <typename Value>
std::string to_wire(const Value& value) {
  WireWriter writer;
  writer.put(value);
  return writer.take();
}

template <typename Value>
std::optional<Value> from_wire(std::string_view bytes) {
  WireReader reader(bytes);
  Value value{};
  reader.get(value);
  if (!reader.whole()) return std::nullopt;
  return value;
}

}  // namespace kheat::user
