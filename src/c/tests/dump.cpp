// `dump INSTANCE TABLE [DATA_DIR]`: prints what dump.c does, through a typed subscription that
// polls.

#include <cinttypes>
#include <cstdio>
#include <thread>
#include <tickweir.hpp>

using tickweir::Next;

template <class Row>
static Next poll(tickweir::Subscription<Row> &rows, Row &row) try {
  return rows.poll(row);
} catch (const tickweir::Error &error) {
  if (error.code() != TW_ERROR_NOT_RUNNING) throw;
  return Next::empty;
}

template <class Row>
static int dump(const char *instance, const char *data_dir) {
  tickweir::Options options;
  options.start = TW_START_DAY;
  auto rows = tickweir::Market(instance).subscribe<Row>(options);
  if (data_dir) rows.backfill_from(data_dir);
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  std::puts("ready");
  for (Row row;;) {
    const uint64_t missed = rows.missed();
    const Next next = poll(rows, row);
    if (next == Next::end_of_day) return 0;
    if (next == Next::empty) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    if (next == Next::reset) std::puts("reset");
    if (next == Next::lapped) std::printf("missed %" PRIu64 "\n", rows.missed() - missed);
    if (next != Next::row) continue;
    std::printf("%s ", rows.name(row.sym).c_str());
    const auto *bytes = reinterpret_cast<const unsigned char *>(&row);
    for (size_t i = 0; i < sizeof row; i++) std::printf("%02x", bytes[i]);
    std::putchar('\n');
  }
}

int main(int argc, char **argv) try {
#define DUMP(table, layout) \
  if (argc >= 3 && argv[2] == std::string(#table)) return dump<tw_##table>(argv[1], argv[3]);
  TW_EACH_ROW(DUMP)
  return 2;
} catch (const tickweir::Error &error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
