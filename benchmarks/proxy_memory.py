"""The memory of `forefetch serve`, with both its processes, under a flood of distinct URLs and visitors.

The flood waits for the learner, so the count is of what the model has learned. It is saved every 10 seconds.
PSS includes the mapped code of LLVM and Polars, which the kernel can drop and other processes share.
"""

from benchmarks import proxy_peers as peers
from benchmarks.proxy_load import let_learning_catch_up, put_load, serving_origin
from benchmarks.timing import argument_parser, print_table

CACHE_BYTES = 64_000_000


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--urls", type=int, default=300_000, help="how many distinct URLs to learn")
    wanted, learned, rows = parser.parse_args().urls, 0, []
    with serving_origin() as origin:
        options = ("--model", origin.folder / "site.ff", "--save-every", "10s")
        with (
            peers.ours(origin.url, CACHE_BYTES, *options) as proxy,
            peers.watching_memory(proxy.process.pid, "Pss") as whole,
            peers.watching_memory(proxy.process.pid, "Pss_Anon") as data,
        ):
            while learned < wanted:
                put_load(proxy.url, "misses, 10 kB", origin.folder, 2)
                let_learning_catch_up(proxy)
                status = proxy.status()
                learned = status["requests_learned"]
                readings = whole[-1], max(whole), data[-1], max(data)
                beyond = (f"{megabytes - CACHE_BYTES / 1e6:,.0f} MB" for megabytes in readings)
                rows.append((f"{learned:,}", *beyond, status["model_saves"]))
    headings = [
        "distinct URLs and visitors",
        "PSS",
        "its peak",
        "without libraries' code",
        "its peak",
        "saves",
    ]
    title = f"Memory under a flood, beyond a cache of {CACHE_BYTES / 1e6:.0f} MB"
    print_table(title, headings, rows[:: -max(1, len(rows) // 4)][::-1])


if __name__ == "__main__":
    main()
