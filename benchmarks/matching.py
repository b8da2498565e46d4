"""Search and all-pairs scores against FAISS on one-hot bits, with the same threads."""

import faiss
import numpy as np

from benchmarks.measure import LENGTH, Result, model, seconds, symbols
from nfr_jax.common.parallel import cores, spans

FAISS = "FAISS IndexBinaryFlat"


def one_hot(templates, bins):
    return np.hstack([np.packbits(templates == value, axis=1) for value in range(bins)])


def search(bins, count, batches):
    """Yields a result for each (probes, target) of `batches`, and returns our last time."""
    references, peer = symbols(count, bins), faiss.IndexBinaryFlat(LENGTH * bins)
    index = model(bins).index(references)
    for rows in spans(count, 100_000):
        peer.add(one_hot(references[rows], bins))
    del references
    for size, target in batches:
        probes = symbols(size, bins, seed=1)
        bits = one_hot(probes, bins)
        # FAISS finds the least distance; the complement turns that into the greatest NHD.
        distances, _ = peer.search(~bits, 10)
        assert np.array_equal(index.search(probes)[0] * LENGTH, (LENGTH * bins - distances) / 2)
        ours = seconds(lambda probes=probes: index.search(probes, top=10))
        theirs = seconds(lambda bits=bits: peer.search(~bits, 10), 3)
        case, rate = f"search {size} in {count:,}, k={bins}", f"{size * count / ours / 1e6:.0f} M/s"
        yield Result(case, ours, FAISS, theirs, target, rate)
    return ours


def all_pairs(size, count):
    ours, probes, references = model(), symbols(size, 3, seed=1), symbols(count, 3)

    def peer():
        first, second = one_hot(probes, 3), one_hot(references, 3)
        out = np.empty((size, count), np.int32)
        pointers = faiss.swig_ptr(first), faiss.swig_ptr(second)
        faiss.hammings(*pointers, size, count, first.shape[1], faiss.swig_ptr(out))
        return out / np.float32(2 * LENGTH)

    assert np.array_equal(ours.scores(probes, references), peer())
    time = seconds(lambda: ours.scores(probes, references))
    return Result(f"scores {size:,} by {count:,}", time, "FAISS hammings", seconds(peer, 3), 2)


def run():
    faiss.omp_set_num_threads(cores())
    yield all_pairs(30, 300)
    yield all_pairs(3000, 7000)
    for bins in (3, 4):
        yield from search(bins, 3000, [(24, 2)])
        small = yield from search(bins, 100_000, [(512, 3)])
        yield from search(bins, 1_000_000, [(1, 1.2)])
        ours = model(bins)
        index, probes = ours.index(symbols(1_000_000, bins)), symbols(512, bins, seed=1)
        large = seconds(lambda index=index, probes=probes: index.search(probes), 3)
        yield Result(f"ten times the gallery, k={bins}", large, "11 × 100,000", 11 * small, 1)
        size = ours.layout.empty(1).nbytes
        yield Result(f"a template, k={bins}", size, FAISS, LENGTH * bins / 8, 1, unit="B")
