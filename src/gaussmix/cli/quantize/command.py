"""The options and the work of `gaussmix quantize`."""

import math
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from gaussmix.cli import outputs
from gaussmix.cli.options import Force, Json, OutputFile, Seed, Threads
from gaussmix.wording import count


def quantize(
    image: Annotated[
        Path, Parameter(help="A picture in colour or grey. Its transparency is kept.")
    ],
    /,
    *,
    colors: Annotated[
        int, Parameter(name=["--colors", "-k"], help="How many colours, up to 256.")
    ] = 16,
    output: OutputFile = None,
    force: Force = False,
    json: Json = False,
    seed: Seed = 0,
    threads: Threads = None,
) -> None:
    import numpy as np

    from gaussmix.cli import console
    from gaussmix.image import palette
    from gaussmix.io import images

    if output and output.suffix.lower() != ".png":
        raise ValueError(f"The result is a PNG, so -o must end in .png; got {output.name}.")
    if output:
        outputs.check_file(output, [image], force)
    file = images.read_image(image)
    if len(file.shape) != 2 or not (file.rgb or file.colours.shape[-1] == 1):
        raise ValueError(f"{image} is not a 2-D picture in colour or grey.")
    pixels = images.displayable(file, np.uint8)
    reduced = palette.quantize(
        pixels, colors, channel_axis=-1, alpha=file.alpha, random_state=seed, n_jobs=threads
    )
    path = output or outputs.default_folder(image, force) / "quantized.png"
    with outputs.result_file(path, [image], force) as draft:
        if file.alpha:
            images.write_png(draft, np.dstack([reduced.image, pixels[..., -1]]))
        else:
            rgb = np.broadcast_to(reduced.palette, (len(reduced.palette), 3))
            images.write_indexed(draft, reduced.labels, rgb, blank=False)
    error = reduced.mean_squared_error
    psnr = 10 * math.log10(255**2 / error) if error else math.inf
    if json:
        console.say_json({"palette": reduced.palette, "psnr": psnr, "output": path})
    else:
        faith = f"PSNR {psnr:.1f} dB" if error else "no loss"
        console.say(f"Wrote {path}: {count(len(reduced.palette), 'colour')}, {faith}.")
