// `dump INSTANCE TABLE [DATA_DIR]`: prints each row's symbol and bytes from the day's start to its
// end, with `missed ROWS` and `reset` in their places. With DATA_DIR, lost rows come from the
// history. It knows the table only through its schema.

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tickweir.h>

static int fail(void) {
  fprintf(stderr, "%s\n", tw_error_message());
  return 1;
}

int main(int argc, char **argv) {
  tw_market *market;
  tw_subscription *rows;
  const tw_options options = {.start = TW_START_DAY};
  if (argc < 3) return 2;
  if (tw_connect(argv[1], 0, &market) < 0 ||
      tw_subscribe(market, argv[2], TW_ANY_LAYOUT, &options, &rows) < 0 ||
      (argc > 3 && tw_backfill_from(rows, argv[3]) < 0))
    return fail();
  const tw_table *table = tw_subscribed_table(rows);
  const size_t key = tw_find_column(table, "sym")->offset;
  unsigned char *row = malloc(table->row_size);
  setvbuf(stdout, NULL, _IOLBF, 0);
  puts("ready");

  uint64_t missed = 0;
  for (tw_code code; (code = tw_wait(rows, row, table->row_size, TW_FOREVER)) != TW_END_OF_DAY;) {
    if (code < 0 && code != TW_ERROR_NOT_RUNNING) return fail();
    if (code == TW_RESET) puts("reset");
    if (code == TW_LAPPED) printf("missed %" PRIu64 "\n", tw_missed(rows) - missed);
    missed = tw_missed(rows);
    if (code != TW_ROW) continue;
    tw_symbol id;
    memcpy(&id, row + key, sizeof id);
    printf("%s ", tw_row_symbol(rows, id).text);
    for (size_t i = 0; i < table->row_size; i++) printf("%02x", row[i]);
    putchar('\n');
  }
  free(row);
  tw_unsubscribe(rows);
  tw_disconnect(market);
  return 0;
}
