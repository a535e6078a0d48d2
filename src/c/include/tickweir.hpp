// tickweir's C++17 client: owning handles, typed rows and exceptions over tickweir.h, which
// documents each call. Use each object from one thread at a time.

#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "tickweir.h"

namespace tickweir {

using Timeout = std::chrono::milliseconds;
inline constexpr Timeout forever = Timeout::max();

class Error : public std::runtime_error {
 public:
  explicit Error(tw_code code) : std::runtime_error(tw_error_message()), code_(code) {}
  tw_code code() const noexcept { return code_; }

 private:
  tw_code code_;
};

// What a poll found. Each notice comes once, in its place among the rows.
enum class [[nodiscard]] Next : tw_code {
  empty = TW_EMPTY,
  row = TW_ROW,
  lapped = TW_LAPPED,
  end_of_day = TW_END_OF_DAY,
  restarted = TW_RESTARTED,
  reset = TW_RESET,
  writer_gone = TW_WRITER_GONE,
};

// The table and layout of a row struct. Specialise it for a table of your own.
template <class Row>
struct RowTraits;

#define TW_ROW_TRAITS(name, layout_)            \
  template <>                                   \
  struct RowTraits<tw_##name> {                 \
    static constexpr const char *table = #name; \
    static constexpr uint32_t layout = layout_; \
  };
TW_EACH_ROW(TW_ROW_TRAITS)
#undef TW_ROW_TRAITS

// Which rows to deliver.
struct Options {
  // Only these symbols, which need not have appeared yet.
  std::optional<std::vector<std::string>> symbols{};
  uint32_t start = TW_START_NOW;
  // For TW_START_AT.
  std::vector<uint64_t> positions{};
};

namespace detail {

inline tw_code check(tw_code code) {
  if (code < 0) throw Error(code);
  return code;
}

struct Close {
  void operator()(tw_market *market) const { tw_disconnect(market); }
  void operator()(tw_subscription *subscription) const { tw_unsubscribe(subscription); }
  void operator()(tw_snapshot *snapshot) const { tw_snapshot_free(snapshot); }
  void operator()(tw_producer *producer) const { tw_producer_close(producer); }
};

template <class T>
using Handle = std::unique_ptr<T, Close>;

template <class Call>
void with_options(const Options &options, Call call) {
  std::vector<const char *> names;
  if (options.symbols) {
    for (const std::string &symbol : *options.symbols) names.push_back(symbol.c_str());
    names.push_back(nullptr);  // An empty filter is still a filter, so its array must exist.
  }
  const tw_options view{options.start, options.symbols ? names.data() : nullptr,
                        options.symbols ? options.symbols->size() : 0, options.positions.data(),
                        options.positions.size()};
  check(call(&view));
}

template <class Row>
std::vector<Row> take_rows(tw_snapshot *taken) {
  const Handle<tw_snapshot> snapshot(taken);
  const auto *first = static_cast<const Row *>(tw_snapshot_rows(taken));
  return {first, first + tw_snapshot_count(taken)};
}

}  // namespace detail

// A subscription to a table whose schema is known only at run time.
class RawSubscription {
 public:
  explicit RawSubscription(tw_subscription *owned) : handle_(owned) {}

  Next poll(void *row, size_t size) { return Next{detail::check(tw_poll(get(), row, size))}; }
  Next poll_batch(void *rows, size_t size, size_t capacity, size_t &count, Timeout timeout = {}) {
    return Next{detail::check(tw_poll_batch(get(), rows, size, capacity, timeout.count(), &count))};
  }

  void backfill_from(const char *data_dir) { detail::check(tw_backfill_from(get(), data_dir)); }

  const tw_table &table() const { return *tw_subscribed_table(get()); }
  std::string name(tw_symbol id) const { return tw_row_symbol(get(), id).text; }
  uint64_t missed() const { return tw_missed(get()); }
  uint64_t backlog() const { return tw_backlog(get()); }
  uint32_t day() const { return tw_day(get()); }
  std::vector<uint64_t> positions() const {
    std::vector<uint64_t> rows(tw_positions(get(), nullptr, 0));
    tw_positions(get(), rows.data(), rows.size());
    return rows;
  }
  tw_subscription *get() const { return handle_.get(); }

 private:
  detail::Handle<tw_subscription> handle_;
};

template <class Row>
class Subscription : public RawSubscription {
  static_assert(std::is_trivially_copyable_v<Row>, "rows are copied as bytes");

 public:
  using RawSubscription::RawSubscription;

  Next poll(Row &row) { return RawSubscription::poll(&row, sizeof(Row)); }
  Next wait(Row &row, Timeout timeout = forever) {
    return Next{detail::check(tw_wait(get(), &row, sizeof(Row), timeout.count()))};
  }
  Next poll_batch(Row *rows, size_t capacity, size_t &count, Timeout timeout = {}) {
    return RawSubscription::poll_batch(rows, sizeof(Row), capacity, count, timeout);
  }
};

class Producer {
 public:
  explicit Producer(tw_producer *owned) : handle_(owned) {}

  void push_tick(const char *symbol, const tw_tick &tick) {
    detail::check(tw_push_tick(get(), symbol, &tick));
  }
  // With a name for each symbol column, in their order.
  template <class Row>
  void push(const Row &row, std::initializer_list<const char *> symbols) {
    detail::check(tw_push(get(), RowTraits<Row>::table, RowTraits<Row>::layout, &row, sizeof(Row),
                          symbols.begin(), symbols.size()));
  }
  // Whether a row can be pushed without waiting.
  bool has_room(const char *table = "tick", Timeout timeout = {}) {
    const tw_code code = tw_wait_for_room(get(), table, timeout.count());
    return code != TW_ERROR_TIMED_OUT && detail::check(code) == TW_OK;
  }
  void flush(Timeout timeout = forever) { detail::check(tw_flush(get(), timeout.count())); }
  void end_day() { detail::check(tw_end_day(get())); }
  tw_producer *get() const { return handle_.get(); }

 private:
  detail::Handle<tw_producer> handle_;
};

// A connection. Its subscriptions and producers may outlive it.
class Market {
 public:
  explicit Market(const std::string &instance = "default", Timeout timeout = {}) {
    tw_market *market;
    detail::check(tw_connect(instance.c_str(), timeout.count(), &market));
    handle_.reset(market);
  }

  std::vector<const tw_table *> tables() {
    std::vector<const tw_table *> all;
    while (const tw_table *table = tw_table_at(get(), all.size())) all.push_back(table);
    return all;
  }
  const tw_table &table(const char *name) {
    const tw_table *table;
    detail::check(tw_find_table(get(), name, &table));
    return *table;
  }

  template <class Row>
  Subscription<Row> subscribe(const Options &options = {},
                              const char *table = RowTraits<Row>::table) {
    return Subscription<Row>(open(table, layout<Row>(table), options));
  }
  RawSubscription subscribe_raw(const char *table, const Options &options = {}) {
    return RawSubscription(open(table, TW_ANY_LAYOUT, options));
  }

  template <class Row>
  std::optional<Row> latest(const char *symbol, const char *table = RowTraits<Row>::table) {
    Row row;
    const tw_code code = tw_latest(get(), table, RowTraits<Row>::layout, symbol, &row, sizeof(Row));
    return detail::check(code) == TW_ROW ? std::optional(row) : std::nullopt;
  }
  template <class Row>
  std::vector<Row> latest_all(const char *table = RowTraits<Row>::table) {
    tw_snapshot *snapshot;
    detail::check(tw_latest_all(get(), table, layout<Row>(table), &snapshot));
    return detail::take_rows<Row>(snapshot);
  }
  // The latest rows, and a subscription that starts exactly after them.
  template <class Row>
  std::pair<std::vector<Row>, Subscription<Row>> join(const Options &options = {},
                                                      const char *table = RowTraits<Row>::table) {
    tw_snapshot *snapshot;
    tw_subscription *opened;
    detail::with_options(options, [&](const tw_options *view) {
      return tw_join(get(), table, layout<Row>(table), view, &snapshot, &opened);
    });
    Subscription<Row> subscription(opened);
    return {detail::take_rows<Row>(snapshot), std::move(subscription)};
  }

  // 0 if the symbol has not appeared today.
  tw_symbol id(const char *symbol) {
    tw_symbol found;
    detail::check(tw_symbol_id(get(), symbol, &found));
    return found;
  }
  std::string name(tw_symbol id) { return tw_symbol_name(get(), id).text; }
  std::string zone() { return tw_zone(get()); }
  tw_status status() {
    tw_status signs;
    detail::check(tw_get_status(get(), &signs));
    return signs;
  }
  uint64_t counter(const char *name) {
    uint64_t value;
    detail::check(tw_counter(get(), name, &value));
    return value;
  }

  Producer producer(uint32_t sequencing = TW_SEQUENCING_SPARSE) {
    tw_producer *opened;
    detail::check(tw_producer_open(get(), sequencing, &opened));
    return Producer(opened);
  }
  tw_market *get() const { return handle_.get(); }

 private:
  // Even a struct that names no layout must be as long as the table's rows.
  template <class Row>
  uint32_t layout(const char *name) {
    if (RowTraits<Row>::layout != TW_ANY_LAYOUT) return RowTraits<Row>::layout;
    const tw_table &found = table(name);
    if (found.row_size == sizeof(Row)) return found.layout;
    throw std::invalid_argument("a row of `" + std::string(name) + "` has " +
                                std::to_string(found.row_size) + " bytes, not " +
                                std::to_string(sizeof(Row)));
  }

  tw_subscription *open(const char *table, uint32_t expected, const Options &options) {
    tw_subscription *opened;
    detail::with_options(options, [&](const tw_options *view) {
      return tw_subscribe(get(), table, expected, view, &opened);
    });
    return opened;
  }

  detail::Handle<tw_market> handle_;
};

}  // namespace tickweir
