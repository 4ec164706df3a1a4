#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>

#include "common/error.h"

struct sqlite3;
struct sqlite3_stmt;

// As much of SQLite as history uses, with ownership and exceptions. One thread at a time.
namespace kheat::sqlite {

class Failure : public Error {
 public:
  Failure(const std::string& cause, int code)
      : Error("cannot use the database", cause), code_(code) {}

  bool disk_full() const;
  // The file itself is at fault, so trying again cannot help.
  bool damaged() const;

 private:
  int code_;
};

class Statement {
 public:
  // Parameters count from 1. The bytes must outlive the statement.
  Statement& bind(int parameter, std::string_view bytes);

  // True while there is a row. Its columns count from 0, and last until the next step.
  bool step();
  std::int64_t integer(int column) const;
  std::string_view bytes(int column) const;

 private:
  friend class Connection;
  struct Finalize {
    void operator()(sqlite3_stmt* statement) const;
  };
  std::unique_ptr<sqlite3_stmt, Finalize> handle_;
};

class Connection {
 public:
  // `query` holds SQLite's URI parameters, such as "mode=ro".
  Connection(const std::string& path, std::string_view query);

  // The numbers go to the first parameters.
  Statement prepare(std::string_view sql, std::initializer_list<std::int64_t> numbers = {});
  // Any number of statements.
  void execute(const std::string& sql);
  // The first column of the first row, or 0.
  std::int64_t integer(std::string_view sql, std::initializer_list<std::int64_t> numbers = {});

  // Commits what `work` does, or undoes it and passes its exception on.
  template <typename Work>
  void transaction(Work work) {
    execute("BEGIN IMMEDIATE");
    try {
      work();
      execute("COMMIT");
    } catch (...) {
      roll_back();
      throw;
    }
  }

  // The file was deleted or renamed since it was opened.
  bool moved();
  // Closing then writes nothing.
  void leave_untouched();

 private:
  void roll_back();

  struct Close {
    void operator()(sqlite3* connection) const;
  };
  std::unique_ptr<sqlite3, Close> handle_;
};

}  // namespace kheat::sqlite
