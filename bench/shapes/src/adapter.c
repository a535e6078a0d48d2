// Pushes a day as an SDK's adapter would, naming each tick's symbol.

#include <tickweir.h>

tw_code push_day(const char *instance, const tw_tick *ticks, size_t count, const char (*names)[32]) {
  tw_market *market = NULL;
  tw_producer *producer = NULL;
  tw_code code = tw_connect(instance, 0, &market);
  if (code >= 0) code = tw_producer_open(market, TW_SEQUENCING_GAPLESS, &producer);
  for (size_t i = 0; i < count && code >= 0; i++) {
    code = tw_push_tick(producer, names[ticks[i].sym - 1], &ticks[i]);
  }
  if (code >= 0) code = tw_flush(producer, TW_FOREVER);
  tw_producer_close(producer);
  tw_disconnect(market);
  return code;
}
