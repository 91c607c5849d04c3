"""What a recipe may do to an image. Each augmentation draws steps for the kernel, and touches no pixel.

    geometry   crops, resizes and flips
    colour     jitter and blur
    choices    doing other augmentations sometimes, or some of several
    policies   the operations of RandAugment and its kin
    detection  SSD's changes of colour, zooming out, and crops by boxes
erasing    patches on the finished image

They have the distributions of torchvision and timm, but not their random numbers.
"""
