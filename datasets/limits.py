"""The largest input that we take. Anything past a limit is refused before it is decoded."""

PHOTO_PIXELS = 250_000_000
PHOTO_BYTES = 2**30
LABEL_BYTES = 2**28  # a label file of one photo, which may embed the photo
COCO_BYTES = 2**31  # one file labels a whole split
NESTING = 200  # levels of JSON or XML; for JSON it is the parser's own limit
