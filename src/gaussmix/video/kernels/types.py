"""What the video kernels share: their constants, and the meaning of each array's fields."""

from typing import NamedTuple

# The fields of a component. Colour is luma, then blue and red less luma, on a scale of 0 to 255.
LUMA, BLUE, RED, LUMA_VARIANCE, HUE_VARIANCE = range(5)
FIELDS = 5
# The fields of a cell of the light grid: how the light changed since the last frame.
GAIN, BLUE_CAST, RED_CAST, UNREST = range(4)
# The byte planes, in the order that a frame passes through them.
ROI = 0
OWNER = 1  # 0, or 1 + the component that will learn the pixel, + the flags MOVED, FRESH, SHADED
CHANGE = 2  # the evidence against the mixture
SHADE = 3  # how well the hue fits the background's under another light
EVIDENCE = 4  # what is left of the change when light is discounted
DARKER = 5  # 255 where the change is a loss of light
SMOOTH, SOLID, GROWN, VERDICT, MASK = range(6, 11)
STREAK = 11  # how near a lesser component is to taking the lead
PLANES = 12
MOVED, FRESH, SHADED = 32, 64, 128
FAINT = 32.0  # a change no greater than this is not worth explaining
# The float planes: the frame's colour, the background's luma, and the rate of false alarms.
SEEN, SEEN_BLUE, SEEN_RED, EXPECTED, FLICKER = range(5)
FLOATS = 5
# The verdicts. A RESTLESS region is reported as an object, yet learned as background.
# A JOINED one may be a ghost with its object: it is reported, and learned where it keeps still.
# A POOL of light is learned like a ghost, but it may go again.
NOTHING, GHOST, RESTLESS, JOINED, POOL, OBJECT = 0, 1, 2, 3, 4, 255
SHADOW = 127
MARGIN = 16  # zeros after each row of a plane, so that neighbours need no bounds check
DARK = 8.0  # added to both sides of a ratio of lumas, which would be noise near black
# Added to each component's variances: what compression and rounding alone can cause.
LUMA_FLOOR, HUE_FLOOR = 9.0, 3.0


class Step(NamedTuple):
    """One frame's settings. All are floats, so that one compiled kernel serves every call."""

    rate: float
    held_rate: float  # under an object or a shadow
    patience: float  # how many times as long as usual a ghost must keep its colour
    motion: float  # a pixel has moved if its luma differs from the last frame's by more than this
    min_weight: float  # of a component that counts as background
    threshold: float  # the squared distance at which a change is as likely as not
    luma_noise: float  # the frame's own variances, below which no component's can be
    hue_noise: float
    scale: float  # from the frame's values to 0..255
    offset: float
    red_first: float
    shift_y: float  # from the model's place to the frame's
    shift_x: float
    relit: float  # whether the light changed
