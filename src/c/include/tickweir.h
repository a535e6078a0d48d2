/* tickweir's C client. Generated from src/c/src; do not edit.
 *
 * Use each handle from one thread at a time. Closing NULL does nothing. Timeouts are in
 * milliseconds: 0 or less does not wait, and TW_FOREVER never gives up. */

#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include "tickweir_rows.h"

// A timeout that never passes.
#define TW_FOREVER 9223372036854775807

// Changes whenever a function, or a struct that one takes (tw_tick included), changes.
#define TW_ABI 1

#define TW_STATE_RUNNING 1

#define TW_STATE_STOPPED 2

#define TW_STATE_DAY_ENDED 3

// It was killed or it failed.
#define TW_STATE_DEAD 4

// Sequence numbers are in order, with natural holes, as when subscribing by symbol.
#define TW_SEQUENCING_SPARSE 0

// Whole channels, counting from 1. A gap marks its channel incomplete until it is refilled.
#define TW_SEQUENCING_GAPLESS 1

// Orders and trades come as two streams, each in order, to be merged by sequence number.
#define TW_SEQUENCING_SPLIT 2

// Ticks are applied as they arrive.
#define TW_SEQUENCING_UNCHECKED 3

// The next row published. A reader that waited for the pipeline gets its first rows too.
#define TW_START_NOW 0

// The day's first row; TW_LAPPED reports those that the rings no longer hold.
#define TW_START_DAY 1

// The row numbers in `positions`.
#define TW_START_AT 2

// In place of a TW_*_LAYOUT: the caller reads rows through their tw_table.
#define TW_ANY_LAYOUT 0

// A connection. It follows the pipeline across restarts and days.
typedef struct tw_market tw_market;

// A push ring. Once a push returns TW_OK, the row is applied or listed in `rejected`, exactly once.
typedef struct tw_producer tw_producer;

// Each symbol's latest row, all as of one moment, in order of symbol id.
typedef struct tw_snapshot tw_snapshot;

// One table's rows, from all its shards. Each symbol's rows come in order.
typedef struct tw_subscription tw_subscription;

// What a call did. Errors are negative, and tw_error_message() explains them.
typedef int32_t tw_code;

// Which rows to deliver. All zeros means every new row.
typedef struct tw_options {
  // One of TW_START_*.
  uint32_t start;
  // Unless NULL, only these symbols, which need not have appeared yet.
  const char *const *symbols;
  size_t symbol_count;
  // As tw_positions() gave them.
  const uint64_t *positions;
  size_t position_count;
} tw_options;

// What a column holds: one of TW_TYPE_*.
typedef uint32_t tw_type;

typedef struct tw_column {
  const char *name;
  tw_type kind;
  // Of a list; otherwise 0.
  tw_type element;
  // Bytes from the start of the row.
  size_t offset;
  size_t size;
  // Bytes of text, elements of a list or labels of an enumeration; otherwise 0.
  size_t capacity;
  const char *const *labels;
} tw_column;

// A table's schema. It stays valid, and unchanged, until the program exits.
typedef struct tw_table {
  const char *name;
  const struct tw_column *columns;
  size_t column_count;
  size_t row_size;
  // Equal in tables whose rows are laid out alike.
  uint32_t layout;
  // Whether it can be subscribed to.
  bool is_published;
  bool keeps_latest;
  bool takes_pushes;
} tw_table;

// A pipeline's vital signs.
typedef struct tw_status {
  // One of TW_STATE_*.
  uint32_t state;
  uint32_t pid;
  // As YYYYMMDD.
  uint32_t day;
  // The highest symbol id.
  uint32_t symbols;
  // Grows with every start and every new day.
  uint64_t generation;
  // Equal for as long as row numbers and symbol ids keep their meaning.
  uint64_t lineage;
  tw_timestamp heartbeat;
} tw_status;

// A symbol such as "600519.SH", ending in NUL. Empty for an unknown id.
typedef struct tw_name {
  char text[33];
} tw_name;

#define TW_OK 0

// No row is ready, or the symbol has none.
#define TW_EMPTY 0

// One or more rows were copied.
#define TW_ROW 1

// Rows were overwritten before they were read; tw_missed() counts them.
#define TW_LAPPED 2

// The day's last row has come. Later rows have a new day's symbol ids.
#define TW_END_OF_DAY 3

// The pipeline restarted from its journal. Rows go on with no gap or duplicate.
#define TW_RESTARTED 4

// The pipeline restarted afresh. Its rows and symbol ids begin again.
#define TW_RESET 5

// The pipeline has stopped or died, and all its rows have been read.
#define TW_WRITER_GONE 6

// An argument is null, of the wrong size or otherwise unusable.
#define TW_ERROR_USAGE -1

// There is no pipeline, or no history where one is needed.
#define TW_ERROR_NOT_RUNNING -2

#define TW_ERROR_PERMISSION -3

// The pipeline, the library or the header differ in format or row layout.
#define TW_ERROR_MISMATCH -4

// There is no such table, or it cannot be used in this way.
#define TW_ERROR_TABLE -5

// Nothing is emptying the push ring.
#define TW_ERROR_WRITER_GONE -6

#define TW_ERROR_TIMED_OUT -7

// Every push ring is taken, or the writer outran a snapshot. A later try may work.
#define TW_ERROR_BUSY -8

// A system call failed, or a segment is damaged.
#define TW_ERROR_SYSTEM -9

// A fault in the library. Close the handle that the call was given.
#define TW_ERROR_INTERNAL -10

// int8_t: 0, 1 or TW_NULL_BOOL.
#define TW_TYPE_BOOL 1

#define TW_TYPE_I32 2

#define TW_TYPE_I64 3

#define TW_TYPE_F64 4

#define TW_TYPE_MONEY 5

#define TW_TYPE_TIMESTAMP 6

#define TW_TYPE_SYMBOL 7

// uint8_t: 0 is null, and n is labels[n - 1].
#define TW_TYPE_ENUM 8

// UTF-8 padded with NULs. Text that fills its column has none.
#define TW_TYPE_TEXT 9

// An int64_t length (TW_NULL_I64 for null), then room for `capacity` elements.
#define TW_TYPE_LIST 10

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Explains this thread's last error. Valid until its next one.
const char *tw_error_message(void);

// Copies a symbol's latest row and gives TW_ROW, or TW_EMPTY if it has none today.
tw_code tw_latest(struct tw_market *market,
                  const char *table,
                  uint32_t layout,
                  const char *symbol,
                  void *row,
                  size_t size);

tw_code tw_latest_all(struct tw_market *market,
                      const char *table,
                      uint32_t layout,
                      struct tw_snapshot **out);

// tw_latest_all(), and a subscription that starts exactly after those rows. Of `options`, which
// may be NULL, only the symbols may be set; they filter the subscription.
tw_code tw_join(struct tw_market *market,
                const char *table,
                uint32_t layout,
                const struct tw_options *options,
                struct tw_snapshot **snapshot,
                struct tw_subscription **subscription);

// An array of tw_snapshot_count() rows.
const void *tw_snapshot_rows(const struct tw_snapshot *snapshot);

size_t tw_snapshot_count(const struct tw_snapshot *snapshot);

void tw_snapshot_free(struct tw_snapshot *snapshot);

// Call tw_connect(), which supplies `abi`.
tw_code tw_connect_abi(uint32_t abi,
                       const char *instance,
                       int64_t timeout_ms,
                       struct tw_market **out);

// Its subscriptions and producers stay usable.
void tw_disconnect(struct tw_market *market);

// The pipeline's tables, counting from 0. NULL after the last.
const struct tw_table *tw_table_at(struct tw_market *market, size_t index);

tw_code tw_find_table(struct tw_market *market, const char *name, const struct tw_table **out);

// The market's time zone, such as "Asia/Shanghai". Valid until it is asked for again.
const char *tw_zone(struct tw_market *market);

tw_code tw_get_status(struct tw_market *market, struct tw_status *out);

// Reads one of the counters that `tickweir status` shows.
tw_code tw_counter(struct tw_market *market, const char *name, uint64_t *out);

// Today's id of a symbol, or 0 if it has not appeared.
tw_code tw_symbol_id(struct tw_market *market, const char *symbol, tw_symbol *out);

// Names an id from a latest row or a snapshot. For a polled row, use tw_row_symbol().
struct tw_name tw_symbol_name(struct tw_market *market, tw_symbol id);

// `sequencing` is one of TW_SEQUENCING_*.
tw_code tw_producer_open(struct tw_market *market, uint32_t sequencing, struct tw_producer **out);

// Rows that the pipeline has not yet taken stay in the ring for it.
void tw_producer_close(struct tw_producer *producer);

// Ignores the tick's `sym` and `exchange`. Waits while the ring is full, and gives
// TW_ERROR_WRITER_GONE, without taking the tick, if nothing is emptying it.
tw_code tw_push_tick(struct tw_producer *producer, const char *symbol, const tw_tick *tick);

// Pushes a row of any input table, with a name for each of its symbol columns in their order.
// Waits as tw_push_tick() does.
tw_code tw_push(struct tw_producer *producer,
                const char *table,
                uint32_t layout,
                const void *row,
                size_t size,
                const char *const *symbols,
                size_t symbol_count);

// Waits until a row of `table` can be pushed without waiting, or gives TW_ERROR_TIMED_OUT.
tw_code tw_wait_for_room(struct tw_producer *producer, const char *table, int64_t timeout_ms);

// Waits until the pipeline has taken every row pushed so far.
tw_code tw_flush(struct tw_producer *producer, int64_t timeout_ms);

// Asks the pipeline to end the day, after the rows pushed so far.
tw_code tw_end_day(struct tw_producer *producer);

// `layout` is the row struct's TW_*_LAYOUT, or TW_ANY_LAYOUT. `options` may be NULL.
tw_code tw_subscribe(struct tw_market *market,
                     const char *table,
                     uint32_t layout,
                     const struct tw_options *options,
                     struct tw_subscription **out);

// From now on, rows that the rings no longer hold come from the history in `data_dir`, instead of
// TW_LAPPED. A poll that needs a history that is not running gives TW_ERROR_NOT_RUNNING, and loses
// nothing.
tw_code tw_backfill_from(struct tw_subscription *subscription, const char *data_dir);

void tw_unsubscribe(struct tw_subscription *subscription);

// Copies the next row and gives TW_ROW; or gives TW_EMPTY, or a notice from TW_LAPPED to
// TW_WRITER_GONE. Each notice comes once, in its place among the rows, and polling may go on.
// Never blocks. `row` means nothing after any result but TW_ROW.
tw_code tw_poll(struct tw_subscription *subscription, void *row, size_t size);

// tw_poll(), but gives TW_EMPTY only after the timeout. A long wait frees the core.
tw_code tw_wait(struct tw_subscription *subscription, void *row, size_t size, int64_t timeout_ms);

// Copies up to `capacity` rows of `size` bytes each, waiting for the first unless the timeout is
// 0. `*count` is 0 after any result but TW_ROW.
tw_code tw_poll_batch(struct tw_subscription *subscription,
                      void *rows,
                      size_t size,
                      size_t capacity,
                      int64_t timeout_ms,
                      size_t *count);

// Names an id in a row that this subscription has just given.
struct tw_name tw_row_symbol(const struct tw_subscription *subscription, tw_symbol id);

const struct tw_table *tw_subscribed_table(const struct tw_subscription *subscription);

// All rows lost to laps so far, of any symbol.
uint64_t tw_missed(const struct tw_subscription *subscription);

// Rows published and not yet read.
uint64_t tw_backlog(const struct tw_subscription *subscription);

// The day being read, as YYYYMMDD.
uint32_t tw_day(const struct tw_subscription *subscription);

// Gives the number of rings, and writes the next row number of as many as fit.
size_t tw_positions(const struct tw_subscription *subscription,
                    uint64_t *positions,
                    size_t capacity);

// NULL if the table has no such column.
const struct tw_column *tw_find_column(const struct tw_table *table, const char *name);

// The library's version, such as "0.1.0".
const char *tw_version(void);

// Rounds yuan to the nearest unit. NaN and values out of range give TW_NULL_I64.
tw_money tw_from_yuan(double yuan);

// In yuan, with NaN for null.
double tw_to_yuan(tw_money money);

// The host's wall clock.
tw_timestamp tw_now(void);

// A tick with every column null. Start from this, since zero is not null.
tw_tick tw_null_tick(void);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

// Waits for the pipeline to start, and attaches. A stopped pipeline's tables can still be read.
static inline tw_code tw_connect(const char *instance, int64_t timeout_ms, tw_market **out) {
  return tw_connect_abi(TW_ABI, instance, timeout_ms, out);
}
