#include "daemon/store/history/sqlite.h"

#include <fmt/format.h>
#include <sqlite3.h>

namespace kheat::sqlite {
namespace {

void check(sqlite3* connection, int result) {
  if (result == SQLITE_OK) return;
  const int code = result & 0xff;
  const int system_error = sqlite3_system_errno(connection);
  const bool from_system = (code == SQLITE_IOERR || code == SQLITE_CANTOPEN) && system_error != 0;
  throw Failure(from_system ? errno_text(system_error) : sqlite3_errmsg(connection), code);
}

std::string uri_of(std::string_view path, std::string_view query) {
  std::string uri = path.starts_with('/') ? "file://" : "file:";
  for (const char c : path) {
    uri += c == '%' || c == '?' || c == '#' ? fmt::format("%{:02x}", c) : std::string(1, c);
  }
  return fmt::format("{}?{}", uri, query);
}

}  // namespace

bool Failure::disk_full() const { return code_ == SQLITE_FULL; }

// Our statements are fixed, so a plain error means that the schema is no longer ours.
bool Failure::damaged() const {
  return code_ == SQLITE_CORRUPT || code_ == SQLITE_NOTADB || code_ == SQLITE_ERROR ||
         code_ == SQLITE_CONSTRAINT;
}

void Statement::Finalize::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

Statement& Statement::bind(int parameter, std::string_view bytes) {
  check(sqlite3_db_handle(handle_.get()),
        sqlite3_bind_blob64(handle_.get(), parameter, bytes.data(), bytes.size(), SQLITE_STATIC));
  return *this;
}

bool Statement::step() {
  const int result = sqlite3_step(handle_.get());
  if (result != SQLITE_ROW && result != SQLITE_DONE) {
    check(sqlite3_db_handle(handle_.get()), result);
  }
  return result == SQLITE_ROW;
}

std::int64_t Statement::integer(int column) const {
  return sqlite3_column_int64(handle_.get(), column);
}

std::string_view Statement::bytes(int column) const {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(handle_.get(), column));
  if (data == nullptr) return {};
  return {data, static_cast<std::size_t>(sqlite3_column_bytes(handle_.get(), column))};
}

void Connection::Close::operator()(sqlite3* connection) const { sqlite3_close_v2(connection); }

Connection::Connection(const std::string& path, std::string_view query) {
  sqlite3* connection = nullptr;
  const int result =
      sqlite3_open_v2(uri_of(path, query).c_str(), &connection,
                      SQLITE_OPEN_READWRITE | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, nullptr);
  handle_.reset(connection);
  check(connection, result);
}

Statement Connection::prepare(std::string_view sql, std::initializer_list<std::int64_t> numbers) {
  sqlite3_stmt* prepared = nullptr;
  check(handle_.get(), sqlite3_prepare_v2(handle_.get(), sql.data(), static_cast<int>(sql.size()),
                                          &prepared, nullptr));
  Statement statement;
  statement.handle_.reset(prepared);
  int parameter = 0;
  for (const std::int64_t number : numbers) {
    check(handle_.get(), sqlite3_bind_int64(prepared, ++parameter, number));
  }
  return statement;
}

void Connection::execute(const std::string& sql) {
  check(handle_.get(), sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

std::int64_t Connection::integer(std::string_view sql,
                                 std::initializer_list<std::int64_t> numbers) {
  Statement statement = prepare(sql, numbers);
  return statement.step() ? statement.integer(0) : 0;
}

// It fails only where SQLite has rolled back by itself.
void Connection::roll_back() { sqlite3_exec(handle_.get(), "ROLLBACK", nullptr, nullptr, nullptr); }

bool Connection::moved() {
  int moved = 0;
  sqlite3_file_control(handle_.get(), "main", SQLITE_FCNTL_HAS_MOVED, &moved);
  return moved != 0;
}

void Connection::leave_untouched() {
  sqlite3_db_config(handle_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
}

}  // namespace kheat::sqlite
