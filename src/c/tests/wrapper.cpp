// `wrapper INSTANCE`: the C++ wrapper against a pipeline that has had no input, and that declares
// `signal` as "time timestamp, sym symbol, score f64".

#include <cassert>
#include <cstdio>
#include <tickweir.hpp>

using namespace std::chrono_literals;
using namespace tickweir;

struct Signal {
  tw_timestamp time;
  double score;
  tw_symbol sym;
};

struct LongSignal : Signal {
  double more;
};

template <>
struct tickweir::RowTraits<Signal> {
  static constexpr const char *table = "signal";
  static constexpr uint32_t layout = TW_ANY_LAYOUT;
};

template <>
struct tickweir::RowTraits<LongSignal> : RowTraits<Signal> {};

template <class Thrown, class Call>
static Thrown thrown_by(Call call) {
  try {
    call();
  } catch (const Thrown &error) {
    return error;
  }
  std::abort();
}

int main(int, char **argv) {
  Market market(argv[1]);
  auto producer = market.producer();
  auto signals = market.subscribe<Signal>();
  auto nobody = market.subscribe<Signal>({std::vector<std::string>{}});
  assert(producer.has_room() && !market.latest<Signal>("IF2403"));

  Signal row;
  producer.push(Signal{tw_now(), 0.5, 0}, {"IF2403"});
  assert(signals.wait(row, 30s) == Next::row && row.score == 0.5);
  assert(signals.name(row.sym) == "IF2403" && market.id("IF2403") == row.sym);
  assert(nobody.poll(row) == Next::empty);

  auto [before, after] = market.join<Signal>({{{"IC2403"}}});
  producer.push(Signal{tw_now(), 0.75, 0}, {"IF2403"});
  producer.push(Signal{tw_now(), 0.25, 0}, {"IC2403"});
  producer.flush();
  assert(before.size() == 1 && before[0].score == 0.5);
  assert(after.wait(row) == Next::row && row.score == 0.25);
  assert(market.latest<Signal>("IF2403")->score == 0.75);
  assert(market.latest_all<Signal>().size() == 2);

  auto moved = std::move(signals);
  Signal rows[8];
  size_t count;
  assert(moved.poll_batch(rows, 8, count) == Next::row && count == 2 && moved.backlog() == 0);
  assert(moved.positions() == std::vector<uint64_t>{3});
  assert(market.subscribe<tw_flow>({}, "flow_60m").table().row_size == sizeof(tw_flow));
  assert(market.tables().back() == &market.table("signal"));

  assert(thrown_by<Error>([&] { market.subscribe<tw_flow>({}, "trade"); }).code() ==
         TW_ERROR_MISMATCH);
  const Error absent = thrown_by<Error>([&] { Market(argv[1] + std::string("-absent"), 5ms); });
  assert(absent.code() == TW_ERROR_NOT_RUNNING);
  const auto long_row = thrown_by<std::invalid_argument>([&] { market.latest_all<LongSignal>(); });
  assert(long_row.what() == std::string("a row of `signal` has 24 bytes, not 32"));

  std::puts("waiting for the end");
  std::fflush(stdout);
  while (true) {
    const Next next = moved.wait(row);
    std::printf("%d\n", static_cast<int>(next));
    std::fflush(stdout);
    if (next == Next::reset) return 0;
  }
}
