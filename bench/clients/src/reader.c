// The C contender. readers.rs says what each function does.

#include <stdio.h>
#include <stdlib.h>
#include <tickweir.h>

static tw_subscription *flow;
static tw_producer *producer;

static tw_code check(tw_code code) {
  if (code < 0 || code > TW_ROW) {
    fprintf(stderr, "C reader: code %d: %s\n", code, tw_error_message());
    abort();
  }
  return code;
}

void c_open(const char *instance) {
  tw_market *market;
  tw_unsubscribe(flow);
  tw_producer_close(producer);
  check(tw_connect(instance, 0, &market));
  check(tw_subscribe(market, "flow", TW_FLOW_LAYOUT, NULL, &flow));
  check(tw_producer_open(market, TW_SEQUENCING_SPARSE, &producer));
  tw_disconnect(market);
}

int64_t c_read(size_t count) {
  int64_t sum = 0;
  for (tw_flow row; count > 0;) {
    if (check(tw_poll(flow, &row, sizeof row)) == TW_ROW) {
      sum += row.total_amount;
      count--;
    }
  }
  return sum;
}

int64_t c_read_batches(size_t count) {
  int64_t sum = 0;
  tw_flow rows[64];
  for (size_t copied; count > 0; count -= copied) {
    check(tw_poll_batch(flow, rows, sizeof *rows, 64, 0, &copied));
    for (size_t i = 0; i < copied; i++) sum += rows[i].total_amount;
  }
  return sum;
}

int64_t c_round_trip(const tw_tick *tick) {
  check(tw_push_tick(producer, "600519.SH", tick));
  return c_read(1);
}
