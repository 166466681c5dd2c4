"""Draws docs/two-arms.gif: one wild policy, without the guard and with it. An arm in contact turns red.

pip install . mujoco pillow && MUJOCO_GL=egl python examples/guard/cell/animate.py
"""

import runpy
from pathlib import Path
from typing import Any

import mujoco
from PIL import Image, ImageDraw, ImageFont

HERE = Path(__file__).parent
WIDTH, HEIGHT = 380, 280
SECONDS = 7
SEED = 1
COMMANDS_A_FRAME = 2
COLOURS = {"left": (0.25, 0.45, 0.8, 1), "right": (0.15, 0.6, 0.55, 1)}
RED = (0.95, 0.1, 0.1, 1)


def film(example: dict[str, Any], label: str, *, guarded: bool) -> list[Image.Image]:
    cell = example["Cell"](guarded=guarded)
    model = cell.model
    owners = [model.body(body).name.partition(".")[0] for body in model.geom_bodyid]
    model.vis.headlight.ambient[:] = 0.4
    model.vis.headlight.diffuse[:] = 0.35
    model.vis.headlight.specular[:] = 0
    model.vis.quality.shadowsize = 2048
    camera = mujoco.MjvCamera()
    camera.lookat[:] = [0.2, 0, 0.38]
    camera.distance, camera.azimuth, camera.elevation = 1.8, 200, -33
    font = ImageFont.load_default(15)
    frames: list[Image.Image] = []

    def shoot(_: object) -> None:
        if cell.ticks // example["TICKS_A_COMMAND"] % COMMANDS_A_FRAME:
            return
        touching = {owners[geom] for pair in cell.forbidden() for geom in pair}
        for geom, owner in enumerate(owners):
            if owner in COLOURS:
                model.geom_rgba[geom] = RED if owner in touching else COLOURS[owner]
        renderer.update_scene(cell.data, camera)
        frames.append(Image.fromarray(renderer.render()))
        text = f"{label}: {cell.ticks_in_contact / 1000:.1f} s in contact"
        ImageDraw.Draw(frames[-1]).text((10, 8), text, fill="black", font=font)

    with mujoco.Renderer(model, HEIGHT, WIDTH) as renderer:
        example["run_wild"](cell, SECONDS, SEED, shoot)
    return frames


def main() -> None:
    example = runpy.run_path(str(HERE / "two_arms.py"))
    films = film(example, "Without the guard", guarded=False), film(example, "With the guard", guarded=True)
    # All frames on one sheet get one palette, so that what stands still is stored once.
    width = 2 * WIDTH + 4
    sheet = Image.new("RGB", (width, HEIGHT * len(films[0])), "white")
    for side, frames in enumerate(films):
        for row, frame in enumerate(frames):
            sheet.paste(frame, (side * (WIDTH + 4), row * HEIGHT))
    sheet = sheet.quantize(64, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    first, *rest = (sheet.crop((0, top, width, top + HEIGHT)) for top in range(0, sheet.height, HEIGHT))
    milliseconds = round(COMMANDS_A_FRAME * example["TICKS_A_COMMAND"], -1)
    first.save(HERE.parents[2] / "docs/two-arms.gif", save_all=True, append_images=rest, duration=milliseconds, loop=0)


if __name__ == "__main__":
    main()
