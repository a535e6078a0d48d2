// `dump INSTANCE TABLE`: prints each row's symbol and bytes until the day ends. It knows the table
// only through its schema.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tickweir.h>

int main(int argc, char **argv) {
  tw_market *market;
  tw_subscription *rows;
  if (argc != 3) return 2;
  if (tw_connect(argv[1], 0, &market) < 0 ||
      tw_subscribe(market, argv[2], TW_ANY_LAYOUT, NULL, &rows) < 0) {
    fprintf(stderr, "%s\n", tw_error_message());
    return 1;
  }
  const tw_table *table = tw_subscribed_table(rows);
  const size_t key = tw_find_column(table, "sym")->offset;
  unsigned char *row = malloc(table->row_size);
  puts("ready");
  fflush(stdout);

  tw_code code;
  while ((code = tw_wait(rows, row, table->row_size, TW_FOREVER)) == TW_ROW) {
    tw_symbol id;
    memcpy(&id, row + key, sizeof id);
    printf("%s ", tw_row_symbol(rows, id).text);
    for (size_t i = 0; i < table->row_size; i++) printf("%02x", row[i]);
    putchar('\n');
  }
  free(row);
  tw_unsubscribe(rows);
  tw_disconnect(market);
  return code != TW_END_OF_DAY;
}
