"""What may be wrong with the data, as far as can be told without a model.

flags      from the measures of all images to the flags of each
shortcuts  whether the originals' size, format or colour mode predicts the label
masks      the images and pixels of each id
captions   the empty, shared and repeated ones
findings   those three for a workspace
"""
