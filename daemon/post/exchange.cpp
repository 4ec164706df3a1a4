#include "daemon/post/exchange.h"

#include <algorithm>

#include "common/error.h"
#include "common/text.h"
#include "daemon/post/protocol.h"
#include "daemon/process/own_programs.h"
#include "daemon/process/run_program.h"

namespace kheat {
namespace {

ServerAnswer parse_answer(std::string_view output) {
  const std::vector<std::string_view> words = split_words(split(trim(output), '\n').back());
  const auto status = words.size() >= 2 ? parse_integer<int>(words[0]) : std::nullopt;
  if (!status) throw Error("kheat-post gave no answer");
  const std::int64_t seconds = parse_integer<std::int64_t>(words[1]).value_or(0);
  ServerAnswer answer{*status, std::clamp<std::int64_t>(seconds, 0, kDay / kSecond) * kSecond};
  const std::string_view hex = words.size() > 2 ? words[2] : "";
  for (std::size_t at = 0; at < hex.size(); at += 2) {
    answer.body += static_cast<char>(parse_integer<unsigned>(hex.substr(at, 2), 16).value_or(0));
  }
  return answer;
}

}  // namespace

void add_post_field(std::string& fields, std::string_view name, std::string_view value) {
  fields.append(name).append(1, '=').append(value).append(1, '\0');
}

ServerAnswer run_kheat_post(const Endpoint& endpoint, std::string fields, std::string_view body,
                            std::vector<std::string> environment, int stop) {
  add_post_field(fields, post_protocol::kCertificates, read_certificates(endpoint));
  fields.append(1, '\0').append(body);
  const ConfinedOutcome outcome = run_program({.arguments = {name_of(OwnProgram::post)},
                                               .executable = descriptor_of(OwnProgram::post),
                                               .environment = std::move(environment),
                                               .user = endpoint.user,
                                               .input = std::move(fields),
                                               .timeout = endpoint.timeout},
                                              stop);
  if (outcome.status != 0) throw Error(outcome.failure);
  return parse_answer(outcome.output);
}

}  // namespace kheat
