"""A transform as a list of steps: recognised, drawn, then run.

recognise           the user's transform, as a `Pipeline` of steps
pipeline, geometry  for one image and one seed, what those steps do: a `Drawn`, with no pixel touched
run                 `write` turns drawn images into rows of a batch
pictures, jpeg,     what it does that with: decoding as little as it can,
resample            and resizing
thin                very thin images, which are cut short beforehand
"""
