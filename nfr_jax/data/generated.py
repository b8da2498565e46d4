"""Synthetic embeddings, from a Gaussian mixture with planted attributes."""

import dataclasses
import itertools

import jax
import numpy as np

from nfr_jax.common.errors import InputError
from nfr_jax.core.templates import Array
from nfr_jax.data.dataset import SYNTHETIC_NOTE, Dataset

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
        between: (d, d), which turns standard normal draws into an identity's offset from its mean.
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

    def photos(self, keys: jax.Array) -> jax.Array:
        """One face of a new person for each key."""
        width = len(self.within)
        normals = jax.vmap(lambda key: jax.random.normal(key, (2, width + 1)))(keys)
        identity, offset = normals[:, 0], normals[:, 1]
        groups = (jax.scipy.special.ndtr(identity[:, :1]) > self.shares.cumsum()[:-1]).sum(1)
        centres = jax.numpy.asarray(self.means)[groups] + identity[:, 1:] @ self.between
        return self._faces(centres, offset[:, :1], offset[:, 1:])

    def _faces(self, centres: Array, qualities: Array, normals: Array) -> Array:
        """One face per identity in `centres`, from (n, 1) and (n, d) standard normal draws."""
        xp = normals.__array_namespace__()
        scales = xp.exp(self.quality * (qualities - self.quality)).astype(xp.float32)
        return centres + scales * (normals @ xp.asarray(self.within, xp.float32))

    def sample(self, rng: np.random.Generator, people: int, images: int) -> Dataset:
        """A data set of `images` faces for each of `people`."""
        if people < 1 or images < 1 or people * images > 10_000_000:
            raise InputError("A synthetic data set has from 1 to 10,000,000 images.")
        groups, width = rng.choice(len(self.shares), people, p=self.shares), len(self.within)
        offsets = rng.standard_normal((people, width), np.float32) @ self.between.astype(np.float32)
        centres = self.means.astype(np.float32)[groups] + offsets
        person = np.repeat(np.arange(people), images)
        qualities = rng.standard_normal((len(person), 1))
        faces = self._faces(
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
        between=between,
        within=noise / np.sqrt(width) * np.eye(width),
        quality=0.2,
        traits=tuple((name, tuple(g[at][0] for g in groups)) for at, name in enumerate(TRAITS)),
    )
