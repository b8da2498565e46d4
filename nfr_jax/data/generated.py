"""Synthetic embeddings, from a Gaussian mixture that is made up or fitted to real embeddings."""

import dataclasses
import itertools

import jax
import numpy as np

from nfr_jax.common.errors import InputError
from nfr_jax.core.templates import Array
from nfr_jax.core.vectors import unit
from nfr_jax.data.dataset import SYNTHETIC_NOTE, Dataset
from nfr_jax.data.people import person_means

# For each attribute: its classes with their proportions, and the length of each class's offset.
TRAITS = {
    "gender": ({"female": 0.45, "male": 0.55}, 0.55),
    "age": ({"young": 0.35, "middle": 0.4, "old": 0.25}, 0.3),
}


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class FaceGenerator:
    """Identities from a Gaussian mixture, and faces scattered around them.

    Attributes:
        shares: (groups,), summing to one.
        means: (groups, d).
        between: (groups, d, d), which turns standard normal draws into identities. It is
            (1, d, d) if all groups share it.
        within: (d, d), which turns them into a face's offset from its identity.
        quality: the standard deviation of the log of that offset's scale, which varies per face.
        traits: each attribute's name, and its label for each group.
    """

    shares: np.ndarray
    means: np.ndarray
    between: np.ndarray
    within: np.ndarray
    quality: float
    traits: tuple[tuple[str, tuple[str, ...]], ...] = dataclasses.field(
        default=(), metadata={"static": True}
    )

    def centres(self, groups: Array, normals: Array) -> Array:
        """Identities of the given groups, from (n, d) standard normal draws."""
        xp = normals.__array_namespace__()
        means, between = (xp.asarray(array, xp.float32) for array in (self.means, self.between))
        offsets = normals @ between[0]
        for group in range(1, len(between)):
            offsets = xp.where(groups[:, None] == group, normals @ between[group], offsets)
        return means[groups] + offsets

    def faces(self, centres: Array, qualities: Array, normals: Array) -> Array:
        """One face per identity in `centres`, from (n, 1) and (n, d) standard normal draws."""
        xp = normals.__array_namespace__()
        scales = xp.exp(self.quality * (qualities - self.quality)).astype(xp.float32)
        return centres + scales * (normals @ xp.asarray(self.within, xp.float32))

    def sample(self, rng: np.random.Generator, people: int, images: int) -> Dataset:
        """A data set of `images` faces for each of `people`."""
        if people < 1 or images < 1 or people * images > 10_000_000:
            raise InputError("A synthetic data set has from 1 to 10,000,000 images.")
        groups, width = rng.choice(len(self.shares), people, p=self.shares), len(self.within)
        centres = self.centres(groups, rng.standard_normal((people, width), np.float32))
        person = np.repeat(np.arange(people), images)
        qualities = rng.standard_normal((len(person), 1))
        faces = self.faces(
            centres[person], qualities, rng.standard_normal((len(person), width), np.float32)
        )
        labels = {name: np.array(labels)[groups[person]] for name, labels in self.traits}
        return Dataset(faces, person.astype(str), labels, notes=(SYNTHETIC_NOTE,))


def synthetic_people(
    people: int = 600, images: int = 4, *, width: int = 64, noise: float = 0.65, seed: int = 0
) -> Dataset:
    """Synthetic embeddings, with a planted gender and age. `noise` is as in `made_up`."""
    rng = np.random.default_rng(seed)
    return made_up(rng, width, noise).sample(rng, people, images)


def made_up(rng: np.random.Generator, width: int = 64, noise: float = 0.65) -> FaceGenerator:
    """A generator of identities of about unit length, with the attributes in `TRAITS`.

    `noise` is the typical distance from a face to its identity.
    """
    axes = np.linalg.qr(rng.standard_normal((width, width)))[0]
    spectrum = np.geomspace(1, 0.4, width)
    between = (spectrum / np.linalg.norm(spectrum))[:, None] * axes
    options = []
    for classes, distance in TRAITS.values():
        offsets = distance * np.linalg.qr(rng.standard_normal((width, len(classes))))[0].T
        options.append(list(zip(classes, classes.values(), offsets, strict=True)))
    groups = list(itertools.product(*options))
    return FaceGenerator(
        shares=np.array([np.prod([share for _, share, _ in group]) for group in groups]),
        means=np.array([sum(offset for _, _, offset in group) for group in groups]),
        between=between[None],
        within=noise / np.sqrt(width) * np.eye(width),
        quality=0.2,
        traits=tuple((name, tuple(g[at][0] for g in groups)) for at, name in enumerate(TRAITS)),
    )


def fitted(rng: np.random.Generator, data: Dataset) -> FaceGenerator:
    """A generator fitted to the directions of `data`'s embeddings, at their usual length."""
    from sklearn.mixture import GaussianMixture

    faces = unit(data.embeddings)
    _, person, images = np.unique(data.subjects, return_inverse=True, return_counts=True)
    if np.sum(images > 1) < 20:
        raise InputError("Fitting a population needs 20 people with two or more images.")
    centres = person_means(faces, person)
    several = images[person] > 1
    offsets = (faces - centres[person])[several] / np.sqrt(1 - 1 / images[person[several], None])
    within = offsets.T @ offsets / len(offsets)
    groups = int(np.clip(len(centres) // (5 * faces.shape[1]), 1, 8))
    mixture = GaussianMixture(groups, random_state=int(rng.integers(2**31))).fit(centres[:50_000])
    # A person's mean of m images still includes 1 / m of the within-person covariance.
    between = [_factor(total - np.mean(1 / images) * within) for total in mixture.covariances_]
    lengths = np.linalg.norm(offsets, axis=1)
    quality = float(np.std(np.log(lengths[lengths > 0])))
    scale = np.median(np.linalg.norm(data.embeddings, axis=1))  # a method may depend on it
    arrays = mixture.means_, np.array(between), _factor(within)
    return FaceGenerator(mixture.weights_, *(scale * array for array in arrays), quality)  # type: ignore[call-arg]


def _factor(covariance: np.ndarray) -> np.ndarray:
    variances, axes = np.linalg.eigh(covariance)
    return np.sqrt(np.maximum(variances, 0))[:, None] * axes.T
