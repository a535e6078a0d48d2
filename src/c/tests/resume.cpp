// `resume INSTANCE DATA_DIR COUNT [POSITION]`: prints what resume.c does.

#include <iostream>
#include <string>
#include <tickweir.hpp>

int main(int argc, char **argv) {
  if (argc < 4) return 2;
  tickweir::Options options;
  options.start = argc > 4 ? TW_START_AT : TW_START_DAY;
  if (argc > 4) options.positions = {std::stoull(argv[4])};
  auto trades = tickweir::Market(argv[1]).subscribe<tw_trade>(options);
  trades.backfill_from(argv[2]);
  for (long left = std::stol(argv[3]); left > 0; left--) {
    tw_trade trade;
    if (trades.wait(trade) != tickweir::Next::row) return 1;
    std::cout << trade.qty << std::endl;
  }
  std::cout << trades.positions().at(0) << std::endl;
}
