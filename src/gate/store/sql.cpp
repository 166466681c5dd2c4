#include "gate/store/sql.hpp"

namespace linegate::store {

Values Row::values() const {
  Values all(columns());
  for (int column = 0; column < columns(); ++column) {
    Value& value = all[column];
    value.kind = kind(column);
    if (value.kind == Value::Kind::integer) {
      value.number = integer(column);
    } else {
      value.bytes = text(column);
    }
  }
  return all;
}

void Sql::read(const std::string& sql, const Values& values, const std::function<void(const Row&)>& visit) {
  each(sql, {&values, 1}, [&](std::size_t, const Row& row) { visit(row); });
}

std::int64_t Sql::last_integer(const std::string& sql, const Values& values) {
  std::int64_t last = 0;
  read(sql, values, [&](const Row& row) { last = row.integer(0); });
  return last;
}

void Sql::enclose(const char* begin, const std::function<void()>& work) {
  if (in_transaction_) return work();
  execute(begin);
  in_transaction_ = true;
  try {
    work();
    execute("COMMIT");
  } catch (...) {
    // After some errors the database has rolled back already, and this fails harmlessly.
    static_cast<void>(attempt([this] { execute("ROLLBACK"); }));
    in_transaction_ = false;
    throw;
  }
  in_transaction_ = false;
}

std::size_t copy_table(Sql& from, Sql& to, std::string_view table) {
  constexpr std::size_t rows_at_once = 4096;
  std::size_t count = 0;
  std::vector<Values> rows;
  const auto flush = [&] {
    std::string insert = fmt::format("INSERT INTO {} VALUES (?1", table);
    for (std::size_t column = 2; column <= rows.front().size(); ++column) insert += fmt::format(", ?{}", column);
    to.each(insert + ")", rows);
    count += std::exchange(rows, {}).size();
  };
  from.read(fmt::format("SELECT * FROM {}", table), {}, [&](const Row& row) {
    rows.push_back(row.values());
    if (rows.size() == rows_at_once) flush();
  });
  if (!rows.empty()) flush();
  return count;
}

}  // namespace linegate::store
