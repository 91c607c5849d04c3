"""`prep review`: what a pretrained model makes of the images. Start reading at `stage`.

model        a backbone, fed by our own loader: the one file of `prep` that imports torch
vectors      each image's vector, from the cache or else from the model
labels       which labels look wrong
neighbours   the nearest images in train, and the outliers
"""
