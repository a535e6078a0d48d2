// `resume INSTANCE DATA_DIR COUNT [POSITION]`: prints the quantities of COUNT trades from the start
// of the day, or from POSITION, and then the position that it has reached.

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <tickweir.h>

static void expect(tw_code code, int holds) {
  if (holds) return;
  fprintf(stderr, "code %d: %s\n", code, tw_error_message());
  exit(1);
}

static void check(tw_code code) { expect(code, code >= 0); }

int main(int argc, char **argv) {
  if (argc < 4) return 2;
  uint64_t position = argc > 4 ? strtoull(argv[4], NULL, 10) : 0;
  const tw_options from_day = {.start = TW_START_DAY};
  const tw_options from_row = {.start = TW_START_AT, .positions = &position, .position_count = 1};
  tw_market *market;
  tw_subscription *trades;
  check(tw_connect(argv[1], 0, &market));
  check(tw_subscribe(market, "trade", TW_TRADE_LAYOUT, argc > 4 ? &from_row : &from_day, &trades));
  check(tw_backfill_from(trades, argv[2]));
  setvbuf(stdout, NULL, _IOLBF, 0);
  for (long left = atol(argv[3]); left > 0; left--) {
    tw_trade trade;
    const tw_code code = tw_wait(trades, &trade, sizeof trade, TW_FOREVER);
    expect(code, code == TW_ROW);
    printf("%" PRId64 "\n", trade.qty);
  }
  tw_positions(trades, &position, 1);
  printf("%" PRIu64 "\n", position);
  tw_unsubscribe(trades);
  tw_disconnect(market);
  return 0;
}
