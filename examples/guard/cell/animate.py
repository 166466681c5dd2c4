"""Draws docs/two-arms.gif: one wild policy, without the guard and with it. Shapes in contact turn red.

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
COLOURS = {"left": (0.25, 0.45, 0.8, 1), "right": (0.45, 0.5, 0.58, 1)}
RED = (0.95, 0.1, 0.1, 1)


def film(example: dict[str, Any], label: str, *, guarded: bool) -> list[Image.Image]:
    cell = example["Cell"](guarded=guarded)
    model = cell.model
    for geom, body in enumerate(model.geom_bodyid):
        model.geom_rgba[geom] = COLOURS.get(model.body(body).name.partition(".")[0], model.geom_rgba[geom])
    colours = model.geom_rgba.copy()
    model.vis.headlight.ambient[:] = 0.45
    model.vis.headlight.specular[:] = 0
    model.vis.quality.numslices, model.vis.quality.numstacks, model.vis.quality.numquads = 16, 1, 1
    camera = mujoco.MjvCamera()
    camera.lookat[:] = [0.2, 0, 0.3]
    camera.distance, camera.azimuth, camera.elevation = 1.75, 215, -28
    font = ImageFont.load_default(15)
    frames = []

    def shoot(_: object) -> None:
        if cell.ticks // example["TICKS_A_COMMAND"] % COMMANDS_A_FRAME:
            return
        model.geom_rgba[:] = colours
        model.geom_rgba[[geom for pair in cell.forbidden() for geom in pair if geom != model.geom("table").id]] = RED
        renderer.update_scene(cell.data, camera)
        frames.append(Image.fromarray(renderer.render()))
        text = f"{label}: {cell.ticks_in_contact / 1000:.1f} s in contact"
        ImageDraw.Draw(frames[-1]).text((10, HEIGHT - 26), text, fill="black", font=font)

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
    sheet = sheet.quantize(48, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    first, *rest = (sheet.crop((0, top, width, top + HEIGHT)) for top in range(0, sheet.height, HEIGHT))
    milliseconds = round(COMMANDS_A_FRAME * example["TICKS_A_COMMAND"], -1)
    first.save(HERE.parents[2] / "docs/two-arms.gif", save_all=True, append_images=rest, duration=milliseconds, loop=0)


if __name__ == "__main__":
    main()
