"""The configs that come with the package."""

from pathlib import Path


def shipped_configs() -> dict[str, Path]:
    """Each config's file by name. A wheel has them inside the package, and a checkout beside it."""
    package = Path(__file__).parents[1]
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {file.stem: file for file in sorted(folder.glob("*.py"))}
