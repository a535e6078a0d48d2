// The shape of a feed adapter: turn each SDK callback into a tw_tick, and push it.
//
// Run `tickweir run`, then `adapter [INSTANCE]`.

#include <stdio.h>
#include <stdlib.h>
#include <tickweir.h>

// A trade as a broker's SDK might deliver it.
typedef struct {
  const char *code;
  int32_t channel;
  int64_t seq;
  double price;
  int64_t qty, bid_no, ask_no;
} sdk_trade;

static void check(tw_code code) {
  if (code < 0) {
    fprintf(stderr, "%s\n", tw_error_message());
    exit(1);
  }
}

// An SDK that calls back on several threads needs a producer for each.
static void on_trade(tw_producer *producer, const sdk_trade *trade) {
  tw_tick tick = tw_null_tick();
  tick.time = tw_now();  // A real adapter gives the exchange's time.
  tick.kind = TW_KIND_TRADE;
  tick.channel = trade->channel;
  tick.seq = trade->seq;
  tick.side = trade->bid_no > trade->ask_no ? TW_SIDE_BUY : TW_SIDE_SELL;
  // Rounded, never truncated. The pipeline lists an impossible price in `rejected`.
  tick.price = tw_from_yuan(trade->price);
  tick.qty = trade->qty;
  tick.buy_order = trade->bid_no;
  tick.sell_order = trade->ask_no;
  check(tw_push_tick(producer, trade->code, &tick));
}

int main(int argc, char **argv) {
  tw_market *market;
  tw_producer *producer;
  check(tw_connect(argc > 1 ? argv[1] : "default", 10000, &market));
  // This SDK subscribes by symbol, so its sequence numbers have holes.
  check(tw_producer_open(market, TW_SEQUENCING_SPARSE, &producer));

  // One order buys from eleven others.
  for (int64_t seller = 1; seller <= 11; seller++) {
    on_trade(producer, &(sdk_trade){"600000.SH", 1, 20 + 3 * seller, 10.01, 20000, 20, seller});
  }

  check(tw_flush(producer, 5000));
  tw_producer_close(producer);
  tw_disconnect(market);
  return 0;
}
