"""The results printed in Terhörst et al. 2020 (arXiv 2002.09181), in percent, not measured here."""

from nfr_jax.errors import unknown
from nfr_jax.report.parts import ATTACKER_NAMES, Table

# Mean and standard deviation for RF, SVM, kNN and LogReg.
ACCURACY = {
    "colorferet": {
        ("original", "gender"): (93.37, 1.22, 96.61, 1.02, 97.30, 0.39, 95.74, 1.14),
        ("original", "age"): (49.17, 2.40, 57.40, 2.63, 47.71, 2.06, 57.12, 2.91),
        ("original", "race"): (82.21, 1.07, 88.73, 1.17, 85.10, 2.58, 88.03, 1.46),
        ("positive k=3", "gender"): (90.05, 2.08, 96.92, 0.86, 94.89, 0.69, 93.45, 0.86),
        ("positive k=3", "age"): (44.47, 2.78, 53.51, 1.69, 45.99, 1.69, 46.95, 1.19),
        ("positive k=3", "race"): (79.73, 0.84, 87.52, 1.59, 84.09, 2.33, 84.46, 1.92),
        ("positive k=4", "gender"): (90.38, 2.51, 97.12, 0.59, 95.57, 0.62, 93.79, 0.72),
        ("positive k=4", "age"): (45.46, 1.33, 54.54, 1.23, 47.29, 1.07, 48.20, 1.06),
        ("positive k=4", "race"): (80.46, 0.88, 87.66, 1.82, 83.93, 2.05, 85.10, 1.53),
    },
    "adience": {
        ("original", "gender"): (82.78, 1.79, 84.16, 2.34, 84.91, 2.45, 82.43, 2.78),
        ("original", "age"): (53.27, 4.08, 60.36, 4.10, 51.31, 3.08, 58.26, 4.93),
        ("positive k=3", "gender"): (77.73, 1.82, 87.88, 2.72, 82.89, 2.64, 80.48, 2.62),
        ("positive k=3", "age"): (48.48, 2.15, 59.51, 3.60, 48.90, 3.03, 49.06, 3.25),
        ("positive k=4", "gender"): (76.71, 2.01, 87.38, 1.89, 82.95, 1.68, 79.43, 1.75),
        ("positive k=4", "age"): (50.43, 2.62, 60.74, 2.86, 51.10, 2.66, 51.70, 2.00),
    },
}
# Mean and standard deviation of FNMR at FMR 1e-2, FNMR at FMR 1e-3, and EER.
VERIFICATION = {
    "colorferet": {
        "original": (3.65, 0.95, 14.22, 3.49, 1.97, 0.21),
        "NFR k=3": (6.50, 1.10, 18.32, 4.23, 3.18, 0.20),
        "CSN theta=0.80": (7.61, 1.01, 23.54, 4.42, 3.25, 0.19),
        "ESN r=0.75": (7.47, 1.12, 23.55, 3.93, 3.21, 0.25),
        "NFR k=4": (8.65, 1.22, 20.26, 2.81, 4.15, 0.40),
        "CSN theta=0.73": (11.18, 1.24, 32.16, 5.03, 4.20, 0.23),
        "ESN r=0.93": (11.56, 0.99, 33.01, 4.54, 4.24, 0.19),
    },
    "adience": {
        "original": (13.68, 5.24, 45.71, 6.88, 3.83, 0.72),
        "NFR k=3": (13.42, 4.79, 43.14, 9.14, 4.43, 0.80),
        "CSN theta=0.84": (19.36, 6.30, 59.04, 6.90, 4.48, 0.75),
        "ESN r=0.62": (18.60, 5.76, 57.56, 6.59, 4.49, 0.72),
        "NFR k=4": (16.35, 4.20, 47.93, 8.69, 5.44, 0.78),
        "CSN theta=0.74": (28.29, 7.49, 71.79, 6.59, 5.57, 0.80),
        "ESN r=0.88": (28.16, 6.91, 71.27, 5.73, 5.49, 0.70),
    },
}
# RF, SVM, kNN and LogReg, for each protected row of `VERIFICATION`.
SUPPRESSION = {
    "colorferet": {
        "gender": (
            (22.2, 4.5, 5.5, 6.9),
            (7.3, 3.6, 1.5, 4.1),
            (7.8, 3.8, 1.6, 3.9),
            (28.4, 7.4, 14.4, 10.9),
            (11.0, 5.0, 2.6, 5.3),
            (10.3, 5.4, 3.5, 5.8),
        ),
        "age": (
            (30.2, 11.1, 9.3, 26.1),
            (10.6, 6.0, 2.4, 6.7),
            (9.7, 5.9, 1.2, 7.4),
            (34.2, 13.7, 9.4, 31.2),
            (12.1, 8.6, 4.2, 9.6),
            (13.5, 8.1, 4.8, 8.8),
        ),
        "race": (
            (14.6, 4.1, 4.1, 7.8),
            (6.1, 2.3, 0.8, 2.5),
            (5.9, 2.3, 0.4, 2.8),
            (21.8, 7.6, 9.3, 12.0),
            (8.5, 3.7, 1.6, 4.3),
            (8.7, 3.6, 2.6, 4.0),
        ),
    },
    "adience": {
        "gender": (
            (26.1, 4.3, 6.8, 12.3),
            (8.8, 2.8, 2.5, 4.9),
            (7.0, 4.3, 2.5, 5.2),
            (32.6, 11.0, 19.9, 18.0),
            (14.6, 6.2, 6.2, 7.6),
            (14.1, 7.2, 6.5, 7.7),
        ),
        "age": (
            (28.7, 10.3, 8.0, 25.4),
            (10.3, 4.9, 5.7, 5.8),
            (10.1, 4.6, 6.5, 5.0),
            (36.3, 14.1, 16.9, 29.8),
            (16.6, 9.1, 12.2, 9.8),
            (15.1, 8.3, 11.9, 8.4),
        ),
    },
}
NAMES = {"colorferet": "Color FERET", "adience": "Adience"}


def check(data_set: str) -> None:
    """Refuses a `config.published` that the paper has no figures for."""
    if data_set and data_set not in NAMES:
        raise unknown("published data set", data_set, NAMES)


def beside(measured: Table, data_set: str) -> list[Table]:
    """`measured`, and after it the paper's own table if there is one."""
    if not data_set:
        return [measured]
    header = ["Template", "Attribute", *ATTACKER_NAMES.values()]
    if measured.name == "table1_attributes":
        rows = [[*key, *_spreads(values)] for key, values in ACCURACY[data_set].items()]
    elif measured.name == "table4_suppression":
        rows = [
            [method, name, *(f"{rate}%" for rate in rates[place])]
            for place, method in enumerate(list(VERIFICATION[data_set])[1:])
            for name, rates in SUPPRESSION[data_set].items()
        ]
    else:
        header = list(measured.header[:4])
        rows = [[method, *_spreads(values)] for method, values in VERIFICATION[data_set].items()]
    title = f"{measured.title.partition(':')[0]} as published, not measured here"
    caption = f"Terhörst et al. 2020, on {NAMES[data_set]} with FaceNet embeddings."
    return [measured, Table(f"{measured.name}_published", title, caption, header, rows)]


def _spreads(values: tuple[float, ...]) -> list[str]:
    return [f"{mean:.2f}% ± {sd:.2f}" for mean, sd in zip(values[::2], values[1::2], strict=True)]
