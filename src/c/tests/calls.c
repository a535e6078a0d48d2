// `calls INSTANCE`: uses and misuses the C interface against a pipeline that has had no input.

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tickweir.h>

#define CHECK(condition)                                                                \
  if (!(condition)) {                                                                   \
    fprintf(stderr, "line %d: %s (%s)\n", __LINE__, #condition, tw_error_message());    \
    exit(1);                                                                            \
  }
#define FAILS(call, code, words) CHECK((call) == (code) && strstr(tw_error_message(), words))

enum { PATIENCE_MS = 30000 };

static tw_market *market;
static tw_producer *producer;

static void trade(const char *symbol, int64_t qty) {
  static int64_t order;
  tw_tick tick = tw_null_tick();
  tick.time = tw_now();
  tick.kind = TW_KIND_TRADE;
  tick.price = tw_from_yuan(10.01);
  tick.qty = qty;
  tick.buy_order = ++order;
  tick.sell_order = ++order;
  CHECK(tw_push_tick(producer, symbol, &tick) == TW_OK);
}

static void values(void) {
  CHECK(tw_from_yuan(1801.01) == 18010100 && tw_to_yuan(18010100) == 1801.01);
  CHECK(tw_from_yuan(1e300) == TW_NULL_I64 && isnan(tw_to_yuan(TW_NULL_I64)));
}

static void schemas(void) {
  const tw_table *table, *again;
  CHECK(strcmp(tw_zone(market), "Asia/Shanghai") == 0);
  CHECK(tw_find_table(market, "tick", &table) == TW_OK && table == tw_table_at(market, 0));
  CHECK(table->layout == TW_TICK_LAYOUT && table->takes_pushes && !tw_table_at(market, 999));
  const tw_column *side = tw_find_column(table, "side");
  CHECK(side->kind == TW_TYPE_ENUM && side->offset == offsetof(tw_tick, side));
  CHECK(side->capacity == 2 && strcmp(side->labels[TW_SIDE_SELL - 1], "sell") == 0);
  CHECK(!tw_find_column(table, "sides"));
  CHECK(tw_find_table(market, "queue", &table) == TW_OK);
  const tw_column *queue = tw_find_column(table, "ask_queue");
  CHECK(queue->kind == TW_TYPE_LIST && queue->element == TW_TYPE_I32 && queue->capacity == 50);
  FAILS(tw_find_table(market, "flows", &again), TW_ERROR_TABLE, "flow,");
}

static void refusals(const char *instance) {
  tw_market *none = market;
  tw_subscription *flow;
  tw_producer *unopened;
  tw_flow row;
  uint64_t count;
  char layouts[64];
  FAILS(tw_connect("no/such", 0, &none), TW_ERROR_USAGE, "cannot name an instance");
  CHECK(none == NULL);
  FAILS(tw_connect(NULL, 0, &none), TW_ERROR_USAGE, "`instance` is NULL");
  FAILS(tw_connect_abi(TW_ABI + 1, instance, 0, &none), TW_ERROR_MISMATCH, "ABI 2, and");
  FAILS(tw_subscribe(NULL, "flow", 0, NULL, &flow), TW_ERROR_USAGE, "`market` is NULL");
  FAILS(tw_subscribe(market, "\xff", 0, NULL, &flow), TW_ERROR_USAGE, "not UTF-8");
  FAILS(tw_subscribe(market, "flow", 0, &(tw_options){.start = 9}, &flow), TW_ERROR_USAGE, "9");
  sprintf(layouts, "%08x in the pipeline and %08x", TW_FLOW_LAYOUT, TW_BOOK_LAYOUT);
  FAILS(tw_subscribe(market, "flow", TW_BOOK_LAYOUT, NULL, &flow), TW_ERROR_MISMATCH, layouts);
  FAILS(tw_latest(market, "flow", TW_BOOK_LAYOUT, "A", &row, sizeof row), TW_ERROR_MISMATCH, layouts);
  FAILS(tw_poll(flow, &row, sizeof row), TW_ERROR_USAGE, "`subscription` is NULL");
  CHECK(tw_subscribe(market, "flow", TW_FLOW_LAYOUT, NULL, &flow) == TW_OK);
  FAILS(tw_poll(flow, &row, 64), TW_ERROR_USAGE, "120 bytes, not 64");
  FAILS(tw_poll(flow, NULL, sizeof row), TW_ERROR_USAGE, "NULL");
  FAILS(tw_backfill_from(flow, "no-history"), TW_ERROR_NOT_RUNNING, "no history in no-history");
  FAILS(tw_counter(market, "nonsense", &count), TW_ERROR_USAGE, "no counter `nonsense`");
  FAILS(tw_producer_open(market, 256, &unopened), TW_ERROR_USAGE, "TW_SEQUENCING_");
  FAILS(tw_push(producer, "flow", 0, &row, sizeof row, NULL, 0), TW_ERROR_TABLE, "takes no pushed");
  FAILS(tw_push(producer, "tick", 0, &row, 8, NULL, 0), TW_ERROR_USAGE, "64 bytes and 1 names");
  CHECK(tw_wait(flow, &row, sizeof row, -1) == TW_EMPTY);
  tw_unsubscribe(flow);
  tw_unsubscribe(NULL);
}

static void reading(void) {
  const char *wanted[] = {"000001.SZ"};
  const tw_options filter = {.symbols = wanted, .symbol_count = 1};
  tw_subscription *filtered, *resumed;
  tw_flow row, rows[4];
  uint64_t positions[8];
  size_t count;
  CHECK(tw_subscribe(market, "flow", TW_FLOW_LAYOUT, &filter, &filtered) == TW_OK);
  const size_t rings = tw_positions(filtered, positions, 8);
  CHECK(tw_poll(filtered, &row, sizeof row) == TW_EMPTY);
  CHECK(tw_latest(market, "flow", TW_FLOW_LAYOUT, wanted[0], &row, sizeof row) == TW_EMPTY);

  trade("600519.SH", 100);
  trade("000001.SZ", 200);
  CHECK(tw_flush(producer, PATIENCE_MS) == TW_OK);
  CHECK(tw_wait(filtered, &row, sizeof row, PATIENCE_MS) == TW_ROW);
  CHECK(row.total_amount == tw_from_yuan(2002) && row.buy_small_count == 1);
  CHECK(strcmp(tw_row_symbol(filtered, row.sym).text, "000001.SZ") == 0);
  CHECK(tw_row_symbol(filtered, 12345678).text[0] == 0 && tw_missed(filtered) == 0);

  const tw_options at = {.start = TW_START_AT, .positions = positions, .position_count = rings};
  CHECK(tw_subscribe(market, "flow", TW_FLOW_LAYOUT, &at, &resumed) == TW_OK);
  for (size_t seen = 0; seen < 2; seen += count) {
    CHECK(tw_poll_batch(resumed, rows + seen, sizeof row, 2, PATIENCE_MS, &count) == TW_ROW);
  }
  CHECK(rows[0].total_amount + rows[1].total_amount == tw_from_yuan(3003));

  tw_symbol id;
  tw_status status;
  tw_snapshot *snapshot;
  CHECK(tw_symbol_id(market, wanted[0], &id) == TW_OK && id == row.sym);
  CHECK(strcmp(tw_symbol_name(market, id).text, wanted[0]) == 0);
  CHECK(tw_get_status(market, &status) == TW_OK && status.state == TW_STATE_RUNNING);
  CHECK(status.symbols == 2 && status.day == tw_day(filtered));
  // A row reaches its ring an instant before it is counted as the latest.
  while (tw_latest(market, "flow", TW_FLOW_LAYOUT, wanted[0], rows, sizeof row) == TW_EMPTY) continue;
  CHECK(memcmp(rows, &row, sizeof row) == 0);
  CHECK(tw_latest_all(market, "flow", TW_FLOW_LAYOUT, &snapshot) == TW_OK);
  CHECK(tw_snapshot_count(snapshot) == 2);
  CHECK(memcmp((const tw_flow *)tw_snapshot_rows(snapshot) + 1, &row, sizeof row) == 0);
  tw_snapshot_free(snapshot);

  CHECK(tw_end_day(producer) == TW_OK);
  CHECK(tw_poll_batch(resumed, rows, sizeof row, 4, PATIENCE_MS, &count) == TW_END_OF_DAY);
  CHECK(count == 0);
  tw_unsubscribe(filtered);
  tw_unsubscribe(resumed);
}

int main(int argc, char **argv) {
  CHECK(argc == 2 && tw_connect(argv[1], 0, &market) == TW_OK);
  CHECK(tw_producer_open(market, TW_SEQUENCING_UNCHECKED, &producer) == TW_OK);
  values();
  schemas();
  refusals(argv[1]);
  reading();
  tw_producer_close(producer);
  tw_disconnect(market);
  puts(tw_version());
  return 0;
}
