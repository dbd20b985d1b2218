// Runs one of two SQL workloads on a database in memory, and prints a checksum of the rows that it got.
// Usage: sqlbench train|measure ROWS [wait]. The two share no table and no statement.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "sqlite3-binding.h"

// Statements that begin with * run once for every tenth row, with ?1 bound to a row's number.
static const char *train[] = {
    "CREATE TABLE customers(id INTEGER PRIMARY KEY, name TEXT, city TEXT)",
    "CREATE TABLE orders(id INTEGER PRIMARY KEY, customer INT, total REAL, note TEXT)",
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i+1 FROM n WHERE i<?1/10) "
    "INSERT INTO customers SELECT i, 'name'||(i*7919%10007), 'city'||(i%97) FROM n",
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i+1 FROM n WHERE i<?1) "
    "INSERT INTO orders SELECT i, i*48271%(?1/10), i%1000/7.0, hex(i*i) FROM n",
    "CREATE INDEX by_customer ON orders(customer)",
    "CREATE INDEX by_name ON customers(name, city)",
    "*SELECT c.name, sum(o.total) FROM customers c JOIN orders o ON o.customer=c.id WHERE c.id=?1/10",
    "*INSERT INTO orders(customer, total, note) VALUES(?1/10, 1.5, 'late')",
    "*UPDATE orders SET total=total+1, note=note||'x' WHERE id=?1",
    "SELECT city, count(*), avg(total) FROM customers c, orders o WHERE o.customer=c.id GROUP BY city",
    "SELECT note FROM orders WHERE note LIKE '%33%' ORDER BY total DESC, id",
    "DELETE FROM orders WHERE id%3=0",
    NULL,
};

static const char *measure[] = {
    "CREATE TABLE pages(url TEXT PRIMARY KEY, size INT, owner INT)",
    "CREATE TABLE hits(at INT, url TEXT, status INT, millis REAL)",
    "CREATE INDEX by_time ON hits(at, status)",
    "WITH RECURSIVE s(k) AS (VALUES(0) UNION ALL SELECT k+1 FROM s WHERE k<?1/20) "
    "INSERT INTO pages SELECT printf('/p/%d', k), k*31%4096, k%50 FROM s",
    "WITH RECURSIVE s(k) AS (VALUES(0) UNION ALL SELECT k+1 FROM s WHERE k<?1) "
    "INSERT INTO hits SELECT k*16807%?1, '/p/'||(k*k%(?1/20)), 200+k%5*100, k%333*0.25 FROM s",
    "*SELECT count(*), max(millis) FROM hits WHERE at BETWEEN ?1 AND ?1+5 AND status<>500",
    "*INSERT OR REPLACE INTO pages VALUES('/q/'||(?1%999), ?1, 7)",
    "*DELETE FROM hits WHERE at=?1 AND status=400",
    "SELECT owner, sum(size), count(DISTINCT status) FROM hits JOIN pages USING(url) GROUP BY 1 ORDER BY 2, 1",
    "SELECT DISTINCT upper(substr(url, 2, 6)) FROM hits WHERE millis>20 ORDER BY 1",
    "UPDATE hits SET status=status+1 WHERE url IN (SELECT url FROM pages WHERE size<1000)",
    NULL,
};

static unsigned run(sqlite3 *db, const char *sql, int parameter) {
  sqlite3_stmt *s;
  unsigned sum = 0;
  int status = sqlite3_prepare_v2(db, sql, -1, &s, NULL);
  if (status == SQLITE_OK) {
    sqlite3_bind_int(s, 1, parameter);
    while ((status = sqlite3_step(s)) == SQLITE_ROW)
      for (int i = 0; i < sqlite3_column_count(s); i++)
        for (const unsigned char *p = sqlite3_column_text(s, i); p && *p; p++)
          sum = sum * 31 + *p;
  }
  if (status != SQLITE_DONE) {
    fprintf(stderr, "%s: %s\n", sql, sqlite3_errmsg(db));
    exit(1);
  }
  sqlite3_finalize(s);
  return sum;
}

int main(int argc, char **argv) {
  sqlite3 *db;
  if (argc < 3 || sqlite3_open(":memory:", &db) != SQLITE_OK)
    return 2;
  int rows = atoi(argv[2]);
  unsigned sum = 0;
  for (const char **sql = strcmp(argv[1], "train") ? measure : train; *sql; sql++) {
    if (**sql != '*')
      sum += run(db, *sql, rows);
    else
      for (long i = 0; i < rows; i += 10)
        sum += run(db, *sql + 1, i * 7919 % rows);
  }
  printf("%u READY\n", sum);
  if (fflush(stdout), argc > 3)
    pause();
  return sqlite3_close(db);
}
