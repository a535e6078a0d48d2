// Says when large orders have bought a net million yuan of a stock, with its quote at the time.
//
// Run `tickweir demo`, then `strategy [INSTANCE]`.

#include <cstdio>
#include <tickweir.hpp>
#include <unordered_set>

using namespace std::chrono_literals;
using tickweir::Next;

static tw_money net_inflow(const tw_flow &row) {
  return row.buy_big_amount + row.buy_huge_amount - row.sell_big_amount - row.sell_huge_amount;
}

int main(int argc, char **argv) try {
  tickweir::Market market(argc > 1 ? argv[1] : "default", 10s);
  auto flow = market.subscribe<tw_flow>();
  std::fputs("watching flow\n", stderr);
  std::unordered_set<tw_symbol> announced;
  for (tw_flow row;;) {
    // On a core of your own, `poll` in place of `wait` never sleeps.
    switch (flow.wait(row)) {
      case Next::row:
        if (net_inflow(row) > tw_from_yuan(1e6) && announced.insert(row.sym).second) {
          const std::string name = flow.name(row.sym);
          const auto quote = market.latest<tw_quote>(name.c_str());
          std::printf("%s: net inflow %.2f, ask %.2f\n", name.c_str(), tw_to_yuan(net_inflow(row)),
                      tw_to_yuan(quote ? quote->ask_price : TW_NULL_I64));
        }
        break;
      case Next::lapped:
        std::fprintf(stderr, "too slow: %ju rows missed so far\n", uintmax_t{flow.missed()});
        break;
      case Next::end_of_day:
      case Next::reset:
        announced.clear();
        break;
      case Next::writer_gone:
        return 0;
      case Next::empty:
      case Next::restarted:
        break;
    }
  }
} catch (const tickweir::Error &error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
