"""Slow, direct implementations of the papers' features with SciPy and scikit-image, to check the kernels."""

import math
from fractions import Fraction

import numpy as np
from scipy import ndimage, stats
from skimage.measure import regionprops


def average_over_slices(per_slice, names):
    """Average values feature over the dictionaries that define it."""
    lists = {
        name: [values[name] for values in per_slice if not np.isnan(values.get(name, np.nan))]
        for name in names
    }
    return {name: np.mean(values) if values else np.nan for name, values in lists.items()}


def compute_rif_masks(image, mask, decile, above, width=3.0, spacing=None):
    """Return marked, inside and the labelled components of one slice, or of a volume."""
    window = np.ones((3,) * mask.ndim)
    total = ndimage.convolve(np.where(mask, image, 0.0), window, mode="constant")
    smooth = total / np.maximum(ndimage.convolve(mask.astype(float), window, mode="constant"), 1)
    threshold = np.sort(smooth[mask])[math.ceil(Fraction(decile, 10) * int(mask.sum())) - 1]
    marked = mask & (smooth >= threshold if above else smooth <= threshold)
    distance = ndimage.distance_transform_edt(np.pad(mask, 1), sampling=spacing)
    inside = distance[(slice(1, -1),) * mask.ndim] > width + 1e-9
    return marked, inside, ndimage.label(ndimage.binary_fill_holes(marked & inside) & inside, window)[0]


def compute_rif_features(image, mask, decile, above, width=3.0, spacing=None):
    marked, inside, labels = compute_rif_masks(image, mask, decile, above, width, spacing)
    steps = np.array(spacing if mask.ndim == 3 else (1.0, 1.0))
    areas = []
    eccentricities = []
    for component in regionprops(labels):
        covariance = np.cov((component.coords * steps).T, bias=True) + np.diag(steps**2 / 12)
        variances = np.linalg.eigvalsh(covariance)
        areas.append(component.area)
        eccentricities.append(np.sqrt(1 - variances[0] / variances[-1]))
    values = {"EBF": marked[mask & ~inside].mean()} if (mask & ~inside).any() else {}
    if inside.any():
        values |= {"EIF": marked[inside].mean(), "FLCCF": max(areas, default=0) / inside.sum()}
    return values | ({"AWE": np.average(eccentricities, weights=areas)} if areas else {})


def _describe_histogram(histogram):
    return [
        np.std(histogram, ddof=1),
        stats.skew(histogram),
        stats.kurtosis(histogram, fisher=False),
        stats.entropy(histogram, base=2),
    ]


def compute_lbp_features(image, mask):
    """Return the 128 values of one slice, in order."""
    padded = np.pad(image, 1, "edge")
    offsets = [(0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1)]
    differences = [
        np.array([padded[r + 1 + a, c + 1 + b] - image[r, c] for a, b in offsets])
        for r, c in np.argwhere(mask)
    ]

    def encode_bits(bits):
        return sum(2**k for k in range(8) if bits[k])

    codes = [encode_bits(d >= 0) for d in differences]
    rotated = [encode_bits(np.roll(d >= 0, -np.argmax(np.abs(d)))) for d in differences]
    full = np.bincount(codes, minlength=256) / len(codes)
    bits = [np.array([c >> k & 1 for k in range(8)]) for c in range(256)]
    uniform = [c for c in range(256) if np.count_nonzero(bits[c] != np.roll(bits[c], 1)) <= 2]
    nonuniform = 1 - full[uniform].sum()
    ulbp = [*full[uniform], nonuniform]
    riu = [*(sum(full[c] for c in uniform if bits[c].sum() == n) for n in range(9)), nonuniform]
    fourier = [
        abs(
            sum(
                full[encode_bits(np.roll(np.arange(8) < n, r))] * np.exp(-2j * np.pi * u * r / 8)
                for r in range(8)
            )
        )
        for n in range(1, 8)
        for u in range(5)
    ]
    smallest = np.array([min(encode_bits(np.roll(b, r)) for r in range(8)) for b in bits])
    shape = [stats.skew(codes), stats.kurtosis(codes, fisher=False)] if np.ptp(codes) else [np.nan] * 2
    return [
        *ulbp, *riu, *_describe_histogram(ulbp), *_describe_histogram(riu), *fourier,
        full[0], full[255], nonuniform,
        np.mean(codes), np.std(codes), *shape, stats.entropy(full, base=2),
        *_describe_histogram([full[smallest == s].sum() for s in np.unique(smallest)]),
        *_describe_histogram(np.bincount(rotated, minlength=256) / len(codes)),
    ]  # fmt: skip


def compute_angle_matrix(image, mask, weighted):
    """Return one slice's angle co-occurrence matrix, or None if it has no pair."""
    down, across = (ndimage.sobel(image.astype(float), axis, mode="nearest") for axis in (0, 1))
    magnitude = np.hypot(down, across)
    bins = np.round(np.arctan2(down, across) / (np.pi / 4)).astype(int) % 8
    valid = set(map(tuple, np.argwhere(mask & (magnitude > 0))))
    matrices = []
    for step in [(0, 1), (1, 1), (1, 0), (1, -1)]:
        matrix = np.zeros((8, 8))
        for a in valid:
            if (b := (a[0] + step[0], a[1] + step[1])) in valid:
                matrix[bins[a], bins[b]] += magnitude[a] + magnitude[b] if weighted else 1
        if matrix.any():
            matrices.append((matrix + matrix.T) / (2 * matrix.sum()))
    return np.mean(matrices, axis=0) if matrices else None


def compute_haralick_features(p):
    """Return the 19 statistics of a symmetric 8 x 8 matrix, leaving out those that are undefined."""
    i, j = np.mgrid[1:9, 1:9]
    q = p.sum(axis=1)
    mean = (i * p).sum()
    variance = ((i - mean) ** 2 * p).sum()
    entropy = stats.entropy(p.ravel(), base=2)
    marginal = stats.entropy(q, base=2)
    values = {
        "Energy": (p**2).sum(),
        "Contrast": ((i - j) ** 2 * p).sum(),
        "SumOfSquares": variance,
        "InverseDifferenceMoment": (p / (1 + (i - j) ** 2)).sum(),
        "SumAverage": ((i + j) * p).sum(),
        "SumVariance": ((i + j - 2 * mean) ** 2 * p).sum(),
        "Entropy": entropy,
        "DifferenceVariance": ((abs(i - j) - (abs(i - j) * p).sum()) ** 2 * p).sum(),
        "SumEntropy": stats.entropy(np.bincount((i + j).ravel(), p.ravel()), base=2),
        "DifferenceEntropy": stats.entropy(np.bincount(abs(i - j).ravel(), p.ravel()), base=2),
        "Imc2": np.sqrt(max(1 - np.exp(-2 * (stats.entropy(np.outer(q, q).ravel(), base=2) - entropy)), 0)),
        "Inertia": ((i - j) ** 2 * p).sum(),
        "ClusterShade": ((i + j - 2 * mean) ** 3 * p).sum(),
        "ClusterProminence": ((i + j - 2 * mean) ** 4 * p).sum(),
        "RenyiEntropy": -np.log2((p**2).sum()),
        "TsallisEntropy": 1 - (p**2).sum(),
    }
    if np.count_nonzero(q) > 1:
        occupied = p[np.ix_(q > 0, q > 0)]
        chain = (occupied / q[q > 0, None]) @ (occupied / q[q > 0]).T
        values["Correlation"] = ((i * j * p).sum() - mean**2) / variance
        values["Imc1"] = (entropy - 2 * marginal) / marginal
        values["MCC"] = np.sqrt(max(np.sort(np.linalg.eigvals(chain).real)[-2], 0))
    return values
