"""Fit the network that is shipped, and show what it gives on a log that it has not seen.

python -m benchmarks.pretrain --data DIR            leave each log out in turn
python -m benchmarks.pretrain --data DIR --write    replace the shipped weights

Only the training part of each log's default split is read. Another split may test on a few of those
requests, so score it with a network that is fitted from scratch.
"""

from pathlib import Path

import numpy as np

from benchmarks.timing import argument_parser, print_table
from forefetch.predict.blend import reranker
from forefetch.predict.blend.features import Features
from forefetch.predict.blend.fitting import SAMPLE_REQUESTS, adapted, descend, examples_of
from forefetch.predict.blend.reranker import Network, Reranker, Targets
from forefetch.predict.evaluation import score
from forefetch.predict.training_data import TrainingPart
from forefetch.traffic.dataset import Traffic
from forefetch.traffic.prepare import prepare
from forefetch.traffic.split import split

LOGS = (
    "nasa-1995-08.log",
    "blog-2016.log",
    "facades-2009.log",
    "journals-2013.log",
    "news-2017.csv",
    "merch-2021.csv",
    "campus-2014.csv",
    "fifa-1998.seq",
)
MOST_REQUESTS = 90_000  # of a log; the reference split's test part comes later
PER_STREAM = 15_000

Examples = tuple[Features, Targets]


def start_of(log: Path) -> Traffic:
    traffic = prepare(log)
    return traffic.rows(0, min(int(0.8 * traffic.requests.height), MOST_REQUESTS))


def examples_from(traffic: Traffic) -> list[Examples]:
    """A sample of all requests, and one of the pages if there are other objects too."""
    pages, samples = traffic.only("pages"), []
    for stream in [traffic] if pages is traffic else [traffic, pages]:
        part = TrainingPart(stream)
        features, targets = examples_of(part.ngrams(), part.requests, SAMPLE_REQUESTS).shortlists()
        size = len(features.item)
        rows = np.random.default_rng(0).integers(size, size=min(PER_STREAM, 3 * size))
        samples.append((features.rows(rows), Targets._make(column[rows] for column in targets)))
    return samples


def pretrained(samples: list[Examples]) -> np.ndarray:
    features, targets = (zip(*parts, strict=True) for parts in zip(*samples, strict=True))
    network = Network()
    together = Features._make(map(np.concatenate, features)), Targets._make(map(np.concatenate, targets))
    descend(network, *together, 0.03, most_steps=1500)
    return network.weights


def top1(traffic: Traffic, weights: tuple[float, ...]) -> list[str]:
    """With a network fitted from scratch, with these weights as they are, and with them adapted."""
    parts = split(traffic)
    trainings = scratch, unchanged, fitted = [TrainingPart(parts.train) for _ in range(3)]
    scratch.reranker, unchanged.reranker = Reranker(), Reranker(weights)
    examples_of(scratch.ngrams().copy(), scratch.requests).fit(scratch.reranker)
    fitted.reranker = adapted(weights, fitted.ngrams().copy(), fitted.requests)
    return [f"{score(parts, training, ['blend']).predictors['top1'][0]:.3f}" for training in trainings]


def main() -> None:
    parser = argument_parser(__doc__.splitlines()[0])
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    starts = {name: start_of(options.data / "logs" / f"{name}.gz") for name in LOGS}
    samples = {name: examples_from(traffic) for name, traffic in starts.items()}
    if options.write:
        weights = pretrained([sample for name in LOGS for sample in samples[name]])
        np.save(Path(reranker.__file__).with_name("weights.npy"), weights)
        return
    rows = []
    for name, traffic in starts.items():
        others = [sample for other in LOGS if other != name for sample in samples[other]]
        rows.append([name, *top1(traffic, tuple(pretrained(others).tolist()))])
    headings = ["log left out", "from scratch", "weights of the others", "those, adapted"]
    print_table("Top-1 inside the training part", headings, rows)


if __name__ == "__main__":
    main()
