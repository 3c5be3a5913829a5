// Inlining of every kind: templates, lambdas, methods, private functions, cold paths and functions that are dropped.
#include <algorithm>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

namespace store {
struct Row {
  long size;
  long twice() const { return size * 2; }
};

static inline long size_of(const Row *row) { return row->size; }
static inline long first_size(Row *const *rows) { return size_of(rows[0]) + 1; }

namespace {
struct Counter {
  std::map<std::string, long> counts;
  void add(const std::string &word) {
    if (word.empty()) throw std::invalid_argument("an empty word");
    ++counts[word];
  }
};
}  // namespace

__attribute__((noinline)) long null_row(Row *const *rows) { return first_size(rows) * 3; }

long sorted_total(std::vector<Row> rows) {
  std::sort(rows.begin(), rows.end(), [](const Row &a, const Row &b) { return a.twice() < b.twice(); });
  long total = 0;
  for (const Row &row : rows) total = total * 31 + row.twice();
  return total;
}

long distinct(const std::vector<std::string> &words) {
  Counter counter;
  for (const std::string &word : words) counter.add(word);
  return counter.counts.size();
}

__attribute__((visibility("hidden"))) long never_called(std::vector<long> values) {
  std::stable_sort(values.begin(), values.end());
  return values.at(3);
}
}  // namespace store
