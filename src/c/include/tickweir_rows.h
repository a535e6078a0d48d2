/* tickweir's built-in rows. Generated from their schemas; do not edit. */

#pragma once

#include <assert.h>
#include <stddef.h>
#include <stdint.h>

// A price or an amount, in units of 1 / TW_UNITS_PER_YUAN.
typedef int64_t tw_money;
// Nanoseconds since the Unix epoch.
typedef int64_t tw_timestamp;
// An id in the day's dictionary; 0 is null.
typedef uint32_t tw_symbol;

#define TW_NULL_BOOL INT8_MIN
#define TW_NULL_I32 INT32_MIN
// Also of money and timestamps.
#define TW_NULL_I64 INT64_MIN
#define TW_UNITS_PER_YUAN 10000

enum {
  TW_KIND_ADD = 1,
  TW_KIND_AMEND = 2,
  TW_KIND_CANCEL = 3,
  TW_KIND_TRADE = 4,
  TW_KIND_STATUS = 5,
};

enum {
  TW_SIDE_BUY = 1,
  TW_SIDE_SELL = 2,
};

enum {
  TW_ORDER_TYPE_LIMIT = 1,
  TW_ORDER_TYPE_MARKET = 2,
  TW_ORDER_TYPE_OWN_BEST = 3,
};

enum {
  TW_EXCHANGE_SSE = 1,
  TW_EXCHANGE_SZSE = 2,
};

enum {
  TW_PHASE_PRE_OPEN = 1,
  TW_PHASE_OPENING_AUCTION = 2,
  TW_PHASE_CONTINUOUS = 3,
  TW_PHASE_BREAK = 4,
  TW_PHASE_CLOSING_AUCTION = 5,
  TW_PHASE_CLOSED = 6,
  TW_PHASE_HALTED = 7,
};

enum {
  TW_CLASS_SMALL = 1,
  TW_CLASS_MEDIUM = 2,
  TW_CLASS_BIG = 3,
  TW_CLASS_HUGE = 4,
};

enum {
  TW_REASON_INVALID = 1,
  TW_REASON_OVERFLOW = 2,
  TW_REASON_DUPLICATE = 3,
  TW_REASON_LATE = 4,
  TW_REASON_LIMIT = 5,
  TW_REASON_UNKNOWN_TABLE = 6,
};

#define TW_TICK_LAYOUT 0x9534a48eu
typedef struct tw_tick {
  tw_timestamp time;
  tw_symbol sym;
  int32_t channel;
  int64_t seq;
  tw_money price;
  int64_t qty;
  int64_t buy_order;
  int64_t sell_order;
  uint8_t kind; // TW_KIND_*, or 0
  uint8_t side; // TW_SIDE_*, or 0
  uint8_t order_type; // TW_ORDER_TYPE_*, or 0
  uint8_t exchange; // TW_EXCHANGE_*, or 0
  uint8_t phase; // TW_PHASE_*, or 0
  int8_t incomplete;
  uint8_t reserved_62[2];
} tw_tick;
static_assert(offsetof(tw_tick, time) == 0, "layout");
static_assert(offsetof(tw_tick, sym) == 8, "layout");
static_assert(offsetof(tw_tick, channel) == 12, "layout");
static_assert(offsetof(tw_tick, seq) == 16, "layout");
static_assert(offsetof(tw_tick, price) == 24, "layout");
static_assert(offsetof(tw_tick, qty) == 32, "layout");
static_assert(offsetof(tw_tick, buy_order) == 40, "layout");
static_assert(offsetof(tw_tick, sell_order) == 48, "layout");
static_assert(offsetof(tw_tick, kind) == 56, "layout");
static_assert(offsetof(tw_tick, side) == 57, "layout");
static_assert(offsetof(tw_tick, order_type) == 58, "layout");
static_assert(offsetof(tw_tick, exchange) == 59, "layout");
static_assert(offsetof(tw_tick, phase) == 60, "layout");
static_assert(offsetof(tw_tick, incomplete) == 61, "layout");
static_assert(sizeof(tw_tick) == 64, "layout");

#define TW_RESTORED_LAYOUT 0x397a788au
typedef struct tw_restored {
  tw_timestamp time;
  tw_symbol sym;
  int32_t channel;
  int64_t seq;
  tw_money price;
  int64_t qty;
  int64_t buy_order;
  int64_t sell_order;
  int64_t order_index;
  int32_t order_mark;
  uint8_t kind; // TW_KIND_*, or 0
  uint8_t side; // TW_SIDE_*, or 0
  uint8_t order_type; // TW_ORDER_TYPE_*, or 0
  uint8_t phase; // TW_PHASE_*, or 0
} tw_restored;
static_assert(offsetof(tw_restored, time) == 0, "layout");
static_assert(offsetof(tw_restored, sym) == 8, "layout");
static_assert(offsetof(tw_restored, channel) == 12, "layout");
static_assert(offsetof(tw_restored, seq) == 16, "layout");
static_assert(offsetof(tw_restored, price) == 24, "layout");
static_assert(offsetof(tw_restored, qty) == 32, "layout");
static_assert(offsetof(tw_restored, buy_order) == 40, "layout");
static_assert(offsetof(tw_restored, sell_order) == 48, "layout");
static_assert(offsetof(tw_restored, order_index) == 56, "layout");
static_assert(offsetof(tw_restored, order_mark) == 64, "layout");
static_assert(offsetof(tw_restored, kind) == 68, "layout");
static_assert(offsetof(tw_restored, side) == 69, "layout");
static_assert(offsetof(tw_restored, order_type) == 70, "layout");
static_assert(offsetof(tw_restored, phase) == 71, "layout");
static_assert(sizeof(tw_restored) == 72, "layout");

#define TW_ORDER_FILL_LAYOUT 0x344407c8u
typedef struct tw_order_fill {
  tw_timestamp time;
  tw_symbol sym;
  uint8_t buy_class_before; // TW_CLASS_*, or 0
  uint8_t buy_class; // TW_CLASS_*, or 0
  uint8_t sell_class_before; // TW_CLASS_*, or 0
  uint8_t sell_class; // TW_CLASS_*, or 0
  tw_money price;
  int64_t qty;
  tw_money amount;
  int64_t buy_order;
  int64_t sell_order;
  int64_t buy_qty;
  tw_money buy_amount_before;
  tw_money buy_amount;
  int64_t sell_qty;
  tw_money sell_amount_before;
  tw_money sell_amount;
} tw_order_fill;
static_assert(offsetof(tw_order_fill, time) == 0, "layout");
static_assert(offsetof(tw_order_fill, sym) == 8, "layout");
static_assert(offsetof(tw_order_fill, buy_class_before) == 12, "layout");
static_assert(offsetof(tw_order_fill, buy_class) == 13, "layout");
static_assert(offsetof(tw_order_fill, sell_class_before) == 14, "layout");
static_assert(offsetof(tw_order_fill, sell_class) == 15, "layout");
static_assert(offsetof(tw_order_fill, price) == 16, "layout");
static_assert(offsetof(tw_order_fill, qty) == 24, "layout");
static_assert(offsetof(tw_order_fill, amount) == 32, "layout");
static_assert(offsetof(tw_order_fill, buy_order) == 40, "layout");
static_assert(offsetof(tw_order_fill, sell_order) == 48, "layout");
static_assert(offsetof(tw_order_fill, buy_qty) == 56, "layout");
static_assert(offsetof(tw_order_fill, buy_amount_before) == 64, "layout");
static_assert(offsetof(tw_order_fill, buy_amount) == 72, "layout");
static_assert(offsetof(tw_order_fill, sell_qty) == 80, "layout");
static_assert(offsetof(tw_order_fill, sell_amount_before) == 88, "layout");
static_assert(offsetof(tw_order_fill, sell_amount) == 96, "layout");
static_assert(sizeof(tw_order_fill) == 104, "layout");

#define TW_FLOW_LAYOUT 0xe2bd93f4u
typedef struct tw_flow {
  tw_timestamp time;
  tw_symbol sym;
  int8_t incomplete;
  uint8_t reserved_13[3];
  tw_money total_amount;
  tw_money sell_small_amount;
  tw_money sell_medium_amount;
  tw_money sell_big_amount;
  tw_money sell_huge_amount;
  tw_money buy_small_amount;
  tw_money buy_medium_amount;
  tw_money buy_big_amount;
  tw_money buy_huge_amount;
  int32_t sell_small_count;
  int32_t sell_medium_count;
  int32_t sell_big_count;
  int32_t sell_huge_count;
  int32_t buy_small_count;
  int32_t buy_medium_count;
  int32_t buy_big_count;
  int32_t buy_huge_count;
} tw_flow;
static_assert(offsetof(tw_flow, time) == 0, "layout");
static_assert(offsetof(tw_flow, sym) == 8, "layout");
static_assert(offsetof(tw_flow, incomplete) == 12, "layout");
static_assert(offsetof(tw_flow, total_amount) == 16, "layout");
static_assert(offsetof(tw_flow, sell_small_amount) == 24, "layout");
static_assert(offsetof(tw_flow, sell_medium_amount) == 32, "layout");
static_assert(offsetof(tw_flow, sell_big_amount) == 40, "layout");
static_assert(offsetof(tw_flow, sell_huge_amount) == 48, "layout");
static_assert(offsetof(tw_flow, buy_small_amount) == 56, "layout");
static_assert(offsetof(tw_flow, buy_medium_amount) == 64, "layout");
static_assert(offsetof(tw_flow, buy_big_amount) == 72, "layout");
static_assert(offsetof(tw_flow, buy_huge_amount) == 80, "layout");
static_assert(offsetof(tw_flow, sell_small_count) == 88, "layout");
static_assert(offsetof(tw_flow, sell_medium_count) == 92, "layout");
static_assert(offsetof(tw_flow, sell_big_count) == 96, "layout");
static_assert(offsetof(tw_flow, sell_huge_count) == 100, "layout");
static_assert(offsetof(tw_flow, buy_small_count) == 104, "layout");
static_assert(offsetof(tw_flow, buy_medium_count) == 108, "layout");
static_assert(offsetof(tw_flow, buy_big_count) == 112, "layout");
static_assert(offsetof(tw_flow, buy_huge_count) == 116, "layout");
static_assert(sizeof(tw_flow) == 120, "layout");

#define TW_FLOW_60M_LAYOUT 0xe2bd93f4u
typedef tw_flow tw_flow_60m;

#define TW_TRADE_LAYOUT 0x8dc14a27u
typedef struct tw_trade {
  tw_timestamp time;
  tw_symbol sym;
  uint8_t side; // TW_SIDE_*, or 0
  uint8_t reserved_13[3];
  tw_money price;
  int64_t qty;
  tw_money amount;
  int64_t buy_order;
  int64_t sell_order;
} tw_trade;
static_assert(offsetof(tw_trade, time) == 0, "layout");
static_assert(offsetof(tw_trade, sym) == 8, "layout");
static_assert(offsetof(tw_trade, side) == 12, "layout");
static_assert(offsetof(tw_trade, price) == 16, "layout");
static_assert(offsetof(tw_trade, qty) == 24, "layout");
static_assert(offsetof(tw_trade, amount) == 32, "layout");
static_assert(offsetof(tw_trade, buy_order) == 40, "layout");
static_assert(offsetof(tw_trade, sell_order) == 48, "layout");
static_assert(sizeof(tw_trade) == 56, "layout");

#define TW_QUOTE_LAYOUT 0x8dc12d15u
typedef struct tw_quote {
  tw_timestamp time;
  tw_symbol sym;
  uint8_t phase; // TW_PHASE_*, or 0
  int8_t incomplete;
  uint8_t reserved_14[2];
  tw_money bid_price;
  int64_t bid_qty;
  tw_money ask_price;
  int64_t ask_qty;
} tw_quote;
static_assert(offsetof(tw_quote, time) == 0, "layout");
static_assert(offsetof(tw_quote, sym) == 8, "layout");
static_assert(offsetof(tw_quote, phase) == 12, "layout");
static_assert(offsetof(tw_quote, incomplete) == 13, "layout");
static_assert(offsetof(tw_quote, bid_price) == 16, "layout");
static_assert(offsetof(tw_quote, bid_qty) == 24, "layout");
static_assert(offsetof(tw_quote, ask_price) == 32, "layout");
static_assert(offsetof(tw_quote, ask_qty) == 40, "layout");
static_assert(sizeof(tw_quote) == 48, "layout");

#define TW_BOOK_LAYOUT 0x75962354u
typedef struct tw_book {
  tw_timestamp time;
  tw_symbol sym;
  uint8_t phase; // TW_PHASE_*, or 0
  int8_t incomplete;
  uint8_t reserved_14[2];
  int64_t seq;
  tw_money last;
  tw_money open;
  tw_money high;
  tw_money low;
  int64_t volume;
  tw_money turnover;
  int64_t trade_count;
  int64_t bid_total_qty;
  int64_t ask_total_qty;
  tw_money bid_avg_price;
  tw_money ask_avg_price;
  int32_t bid_total_orders;
  int32_t ask_total_orders;
  tw_money bid_price[10];
  int64_t bid_qty[10];
  tw_money ask_price[10];
  int64_t ask_qty[10];
  int32_t bid_orders[10];
  int32_t ask_orders[10];
} tw_book;
static_assert(offsetof(tw_book, time) == 0, "layout");
static_assert(offsetof(tw_book, sym) == 8, "layout");
static_assert(offsetof(tw_book, phase) == 12, "layout");
static_assert(offsetof(tw_book, incomplete) == 13, "layout");
static_assert(offsetof(tw_book, seq) == 16, "layout");
static_assert(offsetof(tw_book, last) == 24, "layout");
static_assert(offsetof(tw_book, open) == 32, "layout");
static_assert(offsetof(tw_book, high) == 40, "layout");
static_assert(offsetof(tw_book, low) == 48, "layout");
static_assert(offsetof(tw_book, volume) == 56, "layout");
static_assert(offsetof(tw_book, turnover) == 64, "layout");
static_assert(offsetof(tw_book, trade_count) == 72, "layout");
static_assert(offsetof(tw_book, bid_total_qty) == 80, "layout");
static_assert(offsetof(tw_book, ask_total_qty) == 88, "layout");
static_assert(offsetof(tw_book, bid_avg_price) == 96, "layout");
static_assert(offsetof(tw_book, ask_avg_price) == 104, "layout");
static_assert(offsetof(tw_book, bid_total_orders) == 112, "layout");
static_assert(offsetof(tw_book, ask_total_orders) == 116, "layout");
static_assert(offsetof(tw_book, bid_price) == 120, "layout");
static_assert(offsetof(tw_book, bid_qty) == 200, "layout");
static_assert(offsetof(tw_book, ask_price) == 280, "layout");
static_assert(offsetof(tw_book, ask_qty) == 360, "layout");
static_assert(offsetof(tw_book, bid_orders) == 440, "layout");
static_assert(offsetof(tw_book, ask_orders) == 480, "layout");
static_assert(sizeof(tw_book) == 520, "layout");

#define TW_QUEUE_LAYOUT 0xbaa9b931u
typedef struct tw_queue {
  tw_timestamp time;
  tw_symbol sym;
  uint8_t phase; // TW_PHASE_*, or 0
  int8_t incomplete;
  uint8_t reserved_14[2];
  tw_money bid_price;
  tw_money ask_price;
  int32_t bid_orders;
  int32_t ask_orders;
  struct { int64_t len; int32_t values[50]; } bid_queue;
  struct { int64_t len; int32_t values[50]; } ask_queue;
} tw_queue;
static_assert(offsetof(tw_queue, time) == 0, "layout");
static_assert(offsetof(tw_queue, sym) == 8, "layout");
static_assert(offsetof(tw_queue, phase) == 12, "layout");
static_assert(offsetof(tw_queue, incomplete) == 13, "layout");
static_assert(offsetof(tw_queue, bid_price) == 16, "layout");
static_assert(offsetof(tw_queue, ask_price) == 24, "layout");
static_assert(offsetof(tw_queue, bid_orders) == 32, "layout");
static_assert(offsetof(tw_queue, ask_orders) == 36, "layout");
static_assert(offsetof(tw_queue, bid_queue) == 40, "layout");
static_assert(offsetof(tw_queue, ask_queue) == 248, "layout");
static_assert(sizeof(tw_queue) == 456, "layout");

#define TW_AUCTION_LAYOUT 0x6c16bd56u
typedef struct tw_auction {
  tw_timestamp time;
  tw_symbol sym;
  uint8_t phase; // TW_PHASE_*, or 0
  int8_t incomplete;
  uint8_t reserved_14[2];
  tw_money price;
  int64_t matched_qty;
  int64_t buy_surplus;
  int64_t sell_surplus;
} tw_auction;
static_assert(offsetof(tw_auction, time) == 0, "layout");
static_assert(offsetof(tw_auction, sym) == 8, "layout");
static_assert(offsetof(tw_auction, phase) == 12, "layout");
static_assert(offsetof(tw_auction, incomplete) == 13, "layout");
static_assert(offsetof(tw_auction, price) == 16, "layout");
static_assert(offsetof(tw_auction, matched_qty) == 24, "layout");
static_assert(offsetof(tw_auction, buy_surplus) == 32, "layout");
static_assert(offsetof(tw_auction, sell_surplus) == 40, "layout");
static_assert(sizeof(tw_auction) == 48, "layout");

#define TW_REJECTED_LAYOUT 0xbba91594u
typedef struct tw_rejected {
  tw_timestamp time;
  tw_symbol sym;
  int32_t channel;
  int64_t seq;
  uint8_t reason; // TW_REASON_*, or 0
  char table[31]; // no NUL when full
  char detail[128]; // no NUL when full
} tw_rejected;
static_assert(offsetof(tw_rejected, time) == 0, "layout");
static_assert(offsetof(tw_rejected, sym) == 8, "layout");
static_assert(offsetof(tw_rejected, channel) == 12, "layout");
static_assert(offsetof(tw_rejected, seq) == 16, "layout");
static_assert(offsetof(tw_rejected, reason) == 24, "layout");
static_assert(offsetof(tw_rejected, table) == 25, "layout");
static_assert(offsetof(tw_rejected, detail) == 56, "layout");
static_assert(sizeof(tw_rejected) == 184, "layout");

// Applies X(table, layout) to each struct.
#define TW_EACH_ROW(X) \
  X(tick, TW_TICK_LAYOUT) \
  X(restored, TW_RESTORED_LAYOUT) \
  X(order_fill, TW_ORDER_FILL_LAYOUT) \
  X(flow, TW_FLOW_LAYOUT) \
  X(trade, TW_TRADE_LAYOUT) \
  X(quote, TW_QUOTE_LAYOUT) \
  X(book, TW_BOOK_LAYOUT) \
  X(queue, TW_QUEUE_LAYOUT) \
  X(auction, TW_AUCTION_LAYOUT) \
  X(rejected, TW_REJECTED_LAYOUT)
