// The C++ contender. readers.rs says what each function does.

#include <tickweir.hpp>

using tickweir::Next;

static std::optional<tickweir::Subscription<tw_flow>> flow;
static std::optional<tickweir::Producer> producer;

static bool is_row(Next next) {
  if (next != Next::row && next != Next::empty) throw std::runtime_error("an unexpected notice");
  return next == Next::row;
}

extern "C" {

void cpp_open(const char *instance) noexcept {
  tickweir::Market market(instance);
  flow = market.subscribe<tw_flow>();
  producer = market.producer();
}

int64_t cpp_read(size_t count) noexcept {
  int64_t sum = 0;
  for (tw_flow row; count > 0;) {
    if (is_row(flow->poll(row))) {
      sum += row.total_amount;
      count--;
    }
  }
  return sum;
}

int64_t cpp_read_batches(size_t count) noexcept {
  int64_t sum = 0;
  tw_flow rows[64];
  for (size_t copied; count > 0; count -= copied) {
    is_row(flow->poll_batch(rows, 64, copied));
    for (size_t i = 0; i < copied; i++) sum += rows[i].total_amount;
  }
  return sum;
}

int64_t cpp_round_trip(const tw_tick *tick) noexcept {
  producer->push_tick("600519.SH", *tick);
  return cpp_read(1);
}
}
