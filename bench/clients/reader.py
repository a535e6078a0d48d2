"""The Python contender. It answers each command on standard input with one number."""

import sys
import time
import timeit

import tickweir


def nanoseconds(statement: str, **names: object) -> float:
    return timeit.timeit(statement, globals=names, number=100_000) * 1e4


def rows_per_second(flow: tickweir.Subscription, count: int, batch: int, total: int) -> float:
    start, missing = time.perf_counter(), count
    while missing:
        rows = flow.poll(batch)
        missing -= len(rows)
        total -= int(rows["total_amount"].sum())
    elapsed = time.perf_counter() - start
    assert total == 0, "the rows read are not those published"
    return count / elapsed


def main() -> None:
    market = tickweir.connect(sys.argv[1])
    flow = market.subscribe("flow")
    for line in sys.stdin:
        answer: float = 0
        match line.split():
            case ["open"]:
                flow = market.subscribe("flow")
            case ["read", count, batch, total]:
                answer = rows_per_second(flow, int(count), int(batch), int(total))
            case ["poll"]:
                answer = nanoseconds("flow.poll()", flow=flow)
            case ["latest"]:
                assert market.latest("flow", "600519.SH")
                answer = nanoseconds("market.latest('flow', '600519.SH')", market=market)
            case ["replay", table, expected, *files]:
                start = time.perf_counter()
                frame = tickweir.replay(files, tables=[table])[table]
                answer = time.perf_counter() - start
                assert len(frame) == int(expected), "the command gave other rows"
            case _:
                raise ValueError(line)
        print(answer, flush=True)


if __name__ == "__main__":
    main()
