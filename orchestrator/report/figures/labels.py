"""How boxes and their names are drawn on photographs."""

from functools import lru_cache
from pathlib import Path

import matplotlib
from PIL import ImageFont

BOX_COLOURS = ("#FFE600", "#00E5FF", "#FF5CE1", "#7CFF4F", "#FF8A1F", "#FFFFFF", "#9DB4FF", "#FF4040", "#00A86B")


@lru_cache
def label_font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), size)
