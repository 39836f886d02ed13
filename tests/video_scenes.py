"""Synthetic videos with known masks, each built on one thing that breaks a plain mixture."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

Frames = Iterator[tuple[np.ndarray, np.ndarray]]  # each frame, and where its object is


class Stage:
    """A textured ground and a striped walker. Places are in pixels of a 160x120 frame."""

    def __init__(self, zoom: float = 1.0, noise: float = 2.0, seed: int = 0) -> None:
        self.zoom, self.rng = zoom, np.random.default_rng(seed)
        self.shape = round(120 * zoom), round(160 * zoom)
        self.y, self.x = np.indices(self.shape, dtype=np.float32) / np.float32(zoom)
        grain = 1 + 0.1 * self.blur(1.0) + 0.08 * self.blur(6.0)
        lawn = (self.y < 30 + 0.1 * self.x)[..., None]
        self.ground = np.where(lawn, np.float32([90, 130, 70]), np.float32([140, 130, 118]))
        self.ground *= grain[..., None]
        self._noise = noise * self.rng.standard_normal(2 * self.ground.size, np.float32)

    def blur(self, size: float) -> np.ndarray:
        """A smooth random field of unit variance."""
        field = self.rng.standard_normal(self.shape, np.float32)
        field = ndimage.gaussian_filter(field, size * self.zoom)
        return field / field.std()

    def oval(self, x: float, y: float, width: float = 11, height: float = 20) -> np.ndarray:
        return ((self.x - x) / width) ** 2 + ((self.y - y) / height) ** 2 < 1

    def walker(self, picture: np.ndarray, x: float | None, y: float = 70) -> np.ndarray:
        """Paint the walker, unless `x` is None, and return where it is."""
        if x is None:
            return np.zeros(self.shape, bool)
        inside = self.oval(x, y)
        stripes = ((self.y[inside] - y) // 6 % 2 == 0)[:, None]
        picture[inside] = np.where(stripes, [170, 50, 45], [50, 60, 130])
        return inside

    def film(self, picture: np.ndarray) -> np.ndarray:
        start = self.rng.integers(picture.size)
        noise = self._noise[start : start + picture.size].reshape(picture.shape)
        noisy = picture + noise
        noisy += 0.5
        return noisy.clip(0, 255, out=noisy).astype(np.uint8)


def crossing(t: int, start: int) -> float | None:
    """Where the walker is: it enters at frame `start`, and takes 40 frames to cross."""
    return 20 + 3.0 * (t - start) if t >= start else None


def plain(stage: Stage, start: int = 30) -> Frames:
    for t in range(start + 40):
        picture = stage.ground.copy()
        truth = stage.walker(picture, crossing(t, start))
        yield stage.film(picture), truth


def shadow(stage: Stage) -> Frames:
    for t in range(70):
        picture, x = stage.ground.copy(), crossing(t, 30)
        if x is not None:
            shade = stage.oval(x + 24, 88, 30, 9).astype(np.float32)
            picture *= 1 - 0.45 * ndimage.gaussian_filter(shade, 0.7 * stage.zoom)[..., None]
        truth = stage.walker(picture, x)
        yield stage.film(picture), truth


def water(stage: Stage) -> Frames:
    ripples = [stage.blur(1.2) for _ in range(6)]
    shore = np.count_nonzero(stage.y[:, 0] <= 45)
    for t in range(140):
        wave = sum(
            field * np.float32(np.sin(t * (0.31 + 0.23 * i) + i)) for i, field in enumerate(ripples)
        )
        picture, wave = stage.ground.copy(), 14 * wave + np.float32(70) * (wave > 2.5)
        for channel, level in enumerate([90, 130, 160]):
            picture[shore:, :, channel] = level + wave[shore:]
        truth = stage.walker(picture, crossing(t, 100))
        yield stage.film(picture), truth


def leaves(stage: Stage) -> Frames:
    crown = (stage.blur(2.5) > 0.1) & (stage.y < 50)
    clear = np.where((stage.y < 45)[..., None], np.float32([170, 200, 235]), stage.ground)
    for t in range(190):
        sway = stage.zoom * (3 * np.sin(t / 4) + 1.5 * np.sin(t / 1.7))
        picture = clear.copy()
        picture[np.roll(crown, round(sway), axis=1)] = 35, 85, 30
        truth = stage.walker(picture, crossing(t, 150), 80)
        yield stage.film(picture), truth


def stopping(stage: Stage) -> Frames:
    """The walker slows to a crawl, and then stands still for 200 frames."""
    for t in range(380):
        if t == 0 or 100 <= t <= 180:
            picture = stage.ground.copy()
            x = np.interp(t, [100, 110, 180], [20, 60, 70]) if t else None
            truth = stage.walker(picture, x)
        yield stage.film(picture), truth


def ghost(stage: Stage) -> Frames:
    """The walker is there from the first frame, and leaves at frame 50."""
    for t in range(100):
        picture = stage.ground.copy()
        truth = stage.walker(picture, np.interp(t, [50, 60, 100], [25, 65, 140]))
        yield stage.film(picture), truth


def _lit(stage: Stage, light) -> Frames:
    for t in range(70):
        picture = stage.ground.copy()
        truth = stage.walker(picture, crossing(t, 30))
        yield stage.film(picture * light(t)), truth


def switch(stage: Stage) -> Frames:
    """A warm light comes on in a dim scene, brighter on one side."""
    lamp = (1.0 + stage.x / 500)[..., None] * np.float32([1.1, 1.0, 0.85])
    return _lit(stage, lambda t: lamp if t >= 45 else 0.45)


def lamp(stage: Stage) -> Frames:
    """A pool of light appears on part of the ground."""
    pool = 1 + 0.6 * np.exp(-((stage.x - 120) ** 2 + (stage.y - 25) ** 2) / 600)[..., None]
    return _lit(stage, lambda t: pool if t >= 35 else 1.0)


def exposure(stage: Stage) -> Frames:
    return _lit(stage, lambda t: 1 + 0.35 * np.sin(max(t - 25, 0) / 4))


def shake(stage: Stage) -> Frames:
    for t in range(70):
        picture = stage.ground.copy()
        truth = stage.walker(picture, crossing(t, 30))
        jolt = stage.rng.uniform(-4, 4, 2) * stage.zoom * (t > 25)
        for axis, step in enumerate(jolt):  # linear interpolation, with the edge repeated
            whole, part = divmod(-step, 1)
            places = np.arange(stage.shape[axis]) + int(whole)
            low, high = (picture.take(places + i, axis, mode="clip") for i in (0, 1))
            picture = low + np.float32(part) * (high - low)
        yield stage.film(picture), ndimage.shift(truth, jolt, order=0)


def speckle(stage: Stage) -> Frames:
    """Snow over the scene, and spots on the walker where the ground shows through."""
    for t in range(70):
        picture = stage.ground.copy()
        truth = stage.walker(picture, x := crossing(t, 30))
        holes = stage.rng.random(stage.shape) < 0.15
        if x is not None:
            holes |= stage.oval(x, 70, 2.5, 3)
        picture[holes] = stage.ground[holes]
        picture[stage.rng.random(stage.shape) < 0.02] = 255
        yield stage.film(picture), truth


def never_empty(stage: Stage) -> Frames:
    """A crowd in patterned coats, which hides each place on its paths for most of the time."""
    pattern = stage.blur(3.0)[..., None]
    coats = stage.rng.choice([50, 190], (3, 12, 3)) + np.array([0, -10, 20])
    for t in range(60):
        picture, truth = stage.ground.copy(), np.zeros(stage.shape, bool)
        for y, speed, row in zip((22, 62, 100), (2.3, -2.9, 3.7), coats, strict=True):
            cloth = 15 * np.roll(pattern, round(speed * t * stage.zoom), axis=1)
            for i, coat in enumerate(row):
                inside = stage.oval((40 * i + speed * t) % 480 - 20, y, 13, 17)
                picture[inside], truth[inside] = (coat + cloth)[inside], True
        yield stage.film(picture), truth


def foliage(stage: Stage) -> Frames:
    """Dark leaves swing in front of the lens from the third frame, and at times hide everything."""
    veins, gaps = stage.blur(4.0), stage.blur(14.0)
    for t in range(90):
        sway = round(stage.zoom * (25 * np.sin(t / 5) + 2 * t))
        truth = (np.roll(gaps, (sway // 2, sway), (0, 1)) > -1.6 + 2 * np.cos(t / 9)) & (t > 1)
        leaf = np.float32([45, 75, 25]) * (1 + 0.25 * np.roll(veins, sway, axis=1))[..., None]
        yield stage.film(np.where(truth[..., None], leaf, stage.ground)), truth


def jolts(stage: Stage) -> Frames:
    """From the start the camera shakes by up to a twelfth of the frame, and it sinks a little."""
    for t in range(70):
        picture = stage.ground.copy()
        truth = stage.walker(picture, crossing(t, 30))
        jolt = np.rint(stage.zoom * (stage.rng.uniform(-6, 6, 2) + t / 18) * (t > 0))
        picture = ndimage.shift(picture, [*jolt, 0], order=0, mode="reflect")
        yield stage.film(picture), ndimage.shift(truth, jolt, order=0)


def shimmer(stage: Stage) -> Frames:
    """A fine texture that changes its colours in a cycle, as analogue video does."""
    rows, columns = np.indices(stage.shape)
    patch = (stage.oval(120, 22, 30, 16))[..., None]
    for t in range(70):
        wave = np.float32(np.sin(np.pi / 2 * (rows + columns + t)))[..., None]
        picture = stage.ground + patch * wave * np.float32([35, -15, 35])
        truth = stage.walker(picture, crossing(t, 30))
        yield stage.film(picture), truth


SCENES = [shadow, water, leaves, stopping, ghost, switch, lamp, exposure, shake, speckle]


def f_measure(masks, truths) -> float:
    found, wanted = np.asarray(masks) == 255, np.asarray(truths)
    return 2 * (found & wanted).sum() / (found.sum() + wanted.sum())
