// `dump INSTANCE TABLE`: prints what dump.c does, through a typed subscription that polls.

#include <cstdio>
#include <thread>
#include <tickweir.hpp>

using tickweir::Next;

template <class Row>
static int dump(const char *instance) {
  auto rows = tickweir::Market(instance).subscribe<Row>();
  std::puts("ready");
  std::fflush(stdout);
  for (Row row;;) {
    const Next next = rows.poll(row);
    if (next == Next::empty) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      continue;
    }
    if (next != Next::row) return next != Next::end_of_day;
    std::printf("%s ", rows.name(row.sym).c_str());
    const auto *bytes = reinterpret_cast<const unsigned char *>(&row);
    for (size_t i = 0; i < sizeof row; i++) std::printf("%02x", bytes[i]);
    std::putchar('\n');
  }
}

int main(int argc, char **argv) {
#define DUMP(table, layout) \
  if (argc == 3 && argv[2] == std::string(#table)) return dump<tw_##table>(argv[1]);
  TW_EACH_ROW(DUMP)
  return 2;
}
