#!/usr/bin/env python3
"""same_picture.py REFERENCE.png PICTURE.png...: fails unless each picture shows what the reference does.

Drivers round points and blends differently, so the pictures are compared in blocks of 8 x 8 pixels.
"""
import sys

from PIL import Image, ImageChops

MOST_DIFFERENCE = 8


def blocks(path):
    return Image.open(path).convert("RGB").reduce(8)


reference, *pictures = sys.argv[1:]
for picture in pictures:
    difference = max(high for _, high in ImageChops.difference(blocks(reference), blocks(picture)).getextrema())
    print(f"{picture}: a block differs from {reference} by at most {difference} of 255")
    if difference > MOST_DIFFERENCE:
        sys.exit(f"{picture} is another picture")
