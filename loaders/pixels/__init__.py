"""A transform as a list of steps: recognised, drawn, then run by `prep.kernel`.

recognise/   the user's transform, as a `Pipeline` of augmentations
augment/     what each of those may do to an image
drawn        what they will do to one image, given its seed. No pixel is touched yet
run          `write` turns drawn images into rows of a batch
finish       from bytes to the model's numbers
pictures     an image that has been read
views        several transforms of one image
thin         very thin images, which are cut short beforehand
"""
