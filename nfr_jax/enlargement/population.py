"""A population: statistics of labelled faces, from which `nfr_learned` learns what to hide."""

import dataclasses
import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nfr_jax.common.atomic import PathLike
from nfr_jax.common.errors import InputError, reading
from nfr_jax.core.vectors import unit
from nfr_jax.data.dataset import Dataset, as_embeddings, check_one_face_model
from nfr_jax.data.files.embeddings import read_embeddings
from nfr_jax.data.files.npz import read_arrays, write_arrays
from nfr_jax.enlargement.learned.cells import MAX_ATTRIBUTES, MAX_AXES, MAX_CELLS, MAX_CLASSES
from nfr_jax.enlargement.learned.summary import statistics

FORMAT = 1
FORMAT_KEY = "population_format"
SHIPPED = {"dlib": Path(__file__).with_name("dlib_population.npz")}

PEOPLE_PER_AXIS, AMPLE_PEOPLE = 25, 5000  # a population needs the fewer of the two
COMPARED_ROWS = 8192
SPREAD_FACTOR = 4  # the factor by which a sample's variance may differ from the population's
AGREEMENT = 0.11  # the least similarity of per-axis variances: 1 for the population, 0 if unrelated


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Population:
    """One Gaussian per *cell*, which is a group of people with similar labels.

    It holds no individual embedding. Make one with `summarise` or `as_population`. The cells' means
    and covariances are in the space that `coordinates` maps to.

    Attributes:
        centre: (width,), the mean of the unit-length embeddings.
        axes: (width, axes), their principal axes.
        spreads: (axes,), their standard deviation along each.
        counts: (cells,), each cell's effective number of independent faces.
        means: (cells, axes).
        covariances: (cells, axes, axes).
        shares: (cells, classes), the fraction of each cell that is in each class.
        classes: (classes,) text, the name of each class.
        owners: (classes,), the index in `labellings` of each class's attribute.
        labellings: the attribute names. A name repeats if data sets give it different classes.
        extractor: the face model, or "" if unknown.
    """

    centre: np.ndarray
    axes: np.ndarray
    spreads: np.ndarray
    counts: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    shares: np.ndarray
    classes: np.ndarray
    owners: np.ndarray
    labellings: np.ndarray
    extractor: str = ""

    def __repr__(self) -> str:
        return f"Population({len(self.counts)} cells, width {self.width}, {self.attributes})"

    @property
    def width(self) -> int:
        """The width of its embeddings."""
        return len(self.centre)

    @property
    def attributes(self) -> tuple[str, ...]:
        """The sorted names of the labelled attributes, which a model can learn to hide."""
        return tuple(sorted(set(self.labellings.tolist())))

    @property
    def tables(self) -> list[np.ndarray]:
        """The columns of `shares` for each labelling."""
        return [self.shares[:, self.owners == owner] for owner in range(len(self.labellings))]

    def coordinates(self, embeddings: np.ndarray) -> np.ndarray:
        """Whitens (n, width) embeddings to (n, axes), so the population has mean 0, variance 1."""
        return (unit(embeddings) - self.centre) @ (self.axes / self.spreads)

    def digest(self) -> str:
        """SHA-256 of everything that `save` writes."""
        return hashlib.sha256(b"".join(map(np.ndarray.tobytes, _packed(self).values()))).hexdigest()

    def save(self, path: PathLike) -> None:
        """Writes the .npz file that `as_population` reads, atomically."""
        if Path(path).suffix.lower() != ".npz":
            raise InputError(f"A population is written as .npz, so {path} must end in .npz.")
        write_arrays(Path(path).expanduser(), _packed(self))


def summarise(datasets: Sequence[Dataset]) -> Population:
    """Builds a `Population` from labelled data sets of one face model.

    Subjects may be unknown (""). Every attribute is used, categorical or numeric, and the data sets
    need not have the same attributes.
    """
    if not datasets:
        raise InputError("A population needs at least one data set.")
    check_one_face_model("A population's data sets", *datasets)
    population = Population(
        **statistics(datasets), extractor=max(data.extractor for data in datasets)
    )
    # Round as `save` does, so that a saved and reloaded population gives the same fit.
    return check_ample(_unpacked(_packed(population)))


def check_ample(population: Population) -> Population:
    """Refuses a population with too few people, in all or in a class, to estimate covariances."""
    axes, people = len(population.spreads), round(population.counts.sum())
    if people < (needed := min(PEOPLE_PER_AXIS * axes, AMPLE_PEOPLE)):
        raise InputError(
            f"A population of about {people:,} people is too few to hide anything reliably. "
            f"With these embeddings it needs at least {needed:,}, and more hide more."
        )
    for name in population.attributes:
        tables = (
            t for t, of in zip(population.tables, population.labellings, strict=True) if of == name
        )
        if (second := max(np.sort(population.counts @ table)[-2] for table in tables)) < axes:
            raise InputError(
                f"The population's {name!r} has nearly one class: the next has about "
                f"{second:.0f} people. To hide it, two classes need {axes} or more each."
            )
    return population


def as_population(value: Population | Dataset | PathLike) -> Population:
    """Converts or loads `value` as a `Population`.

    Args:
        value: a `Population` or its file, a labelled `Dataset` or its embeddings file, or "dlib"
            for the statistics in the package.
    """
    if isinstance(value, Population):
        return value
    if isinstance(value, Dataset):
        return summarise([value])
    if not isinstance(value, str | os.PathLike):
        raise InputError(
            f"A population is a Dataset, a Population, a file or 'dlib', not a "
            f"{type(value).__name__}."
        )
    return as_population(read_population(value))


def read_population(place: PathLike, config: Any = None) -> Dataset | Population:
    """Statistics from a file or by name, or else labelled faces from a file or a folder.

    `config` supplies `population.labels`, and the `extractor` for photos.
    """
    path = (SHIPPED.get(place) if isinstance(place, str) else None) or Path(place).expanduser()
    if path.suffix.lower() == ".npz" and FORMAT_KEY in (arrays := read_arrays(path)):
        with reading(path, "a population"):
            return _checked(arrays, path)
    if config is None:
        return without_shared_subject(read_embeddings(path, need_subjects=False))
    from nfr_jax.data.file_or_folder import read_input

    labels = config.population.labels or None
    return without_shared_subject(
        read_input(path, config.extractor, labels=labels, need_subjects=False, cache=True)
    )


def without_shared_subject(faces: Dataset) -> Dataset:
    """Drops the subject if all faces have the same one, since a population is of many people.

    A folder without subfolders is otherwise read as the photos of one person.
    """
    if len(np.unique(faces.subjects)) > 1:
        return faces
    return dataclasses.replace(faces, subjects=np.full(len(faces), ""), has_identities=False)


def looks_like(population: Population, embeddings: ArrayLike) -> bool:
    """Whether embeddings of a dozen or more people could come from the population's face model.

    They must have about the population's mean and total variance, and vary most along the same
    axes as it does.
    """
    rows = as_embeddings(embeddings)
    if rows.shape[1] != population.width:
        return False
    rows = unit(rows[:: -(-len(rows) // COMPARED_ROWS)].astype(np.float64)) - population.centre
    total = 1 - np.sum(population.centre.astype(np.float64) ** 2)
    about_own_mean, about_centre = rows.var(0).sum(), np.mean(rows**2, axis=0).sum()
    if about_own_mean < total / SPREAD_FACTOR or about_centre > total * SPREAD_FACTOR:
        return False
    expected = _profile(population.spreads**2, total, population.width)
    found = _profile((rows @ population.axes).var(0), about_own_mean, population.width)
    # The fraction of the spread in per-axis variances that is not sampling error. It is low for a
    # small population, and then other faces need not show the same pattern.
    real = 1 - population.width / population.counts.sum() / max(expected.var(), 1e-9)
    weights = np.log(np.maximum(expected, 0.1))
    weights -= weights.mean()
    return bool(real < 0.5 or found @ weights >= AGREEMENT * real * (expected @ weights))


def _profile(variances: np.ndarray, total: float, width: int) -> np.ndarray:
    """Each axis's variance divided by the mean. Omitted axes share the rest of `total` equally."""
    missing = width - len(variances)
    rest = np.full(missing, (total - variances.sum()) / max(missing, 1))
    return np.concatenate([variances, rest]) * width / total


def _packed(population: Population) -> dict[str, np.ndarray]:
    """The arrays to save. Covariances become Cholesky factors, which stay valid in float16."""
    arrays = {name: np.asarray(value) for name, value in vars(population).items()}
    lower = np.tril_indices(len(population.spreads))
    roots = np.linalg.cholesky(arrays.pop("covariances"))[:, *lower].astype(np.float16)
    for name, array in arrays.items():
        arrays[name] = array.astype(np.float32) if array.dtype.kind == "f" else array
    return arrays | {"roots": roots, FORMAT_KEY: np.array(FORMAT)}


def _unpacked(arrays: dict[str, np.ndarray]) -> Population:
    cells, axes = arrays["means"].shape
    roots = np.zeros((cells, axes, axes))
    roots[:, *np.tril_indices(axes)] = arrays["roots"]
    arrays = arrays | {"covariances": roots @ roots.mT}
    fields = {field.name: arrays[field.name] for field in dataclasses.fields(Population)}
    for array in fields.values():
        array.flags.writeable = False
    return Population(**fields | {"extractor": str(arrays["extractor"])})  # type: ignore[arg-type]


def _checked(arrays: dict[str, np.ndarray], path: Path) -> Population:
    if (version := int(arrays[FORMAT_KEY])) != FORMAT:
        raise InputError(f"{path} is a population of format {version}. Upgrade nfr-jax to read it.")
    (width, axes), (cells, classes) = arrays["axes"].shape, arrays["shares"].shape
    if axes > MAX_AXES or cells > MAX_CELLS or classes > MAX_ATTRIBUTES * MAX_CLASSES:
        raise ValueError("it is larger than any that summarise makes")
    shapes = {
        "centre": (width,),
        "axes": (width, axes),
        "spreads": (axes,),
        "counts": (cells,),
        "means": (cells, axes),
        "roots": (cells, axes * (axes + 1) // 2),
        "shares": (cells, classes),
        "owners": (classes,),
    }
    for name, shape in shapes.items():
        if arrays[name].shape != shape or not np.isfinite(arrays[name]).all():
            raise ValueError(f"its {name} are damaged")
    population = _unpacked(arrays)
    np.linalg.cholesky(population.covariances)
    owned = set(population.owners.tolist()) == set(range(len(population.labellings)))
    if not owned or min(population.spreads.min(), population.counts.min()) <= 0:
        raise ValueError("its statistics are damaged")
    return population
